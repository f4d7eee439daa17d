//! Shares out the slots for running sequences among requests.

use super::prompts::{Audience, Prompts};
use super::sequence::Sequence;
use super::{RequestId, Sharing, Tasks, Want};

struct Request {
    id: RequestId,
    sharing: Sharing,
    /// Its tasks that have not been made yet, and how many have.
    tasks: Tasks,
    made: usize,
    /// Those that have had a slot and lost it, the oldest last.
    parked: Vec<Sequence>,
    is_paused: bool,
}

impl Request {
    fn waiting(&self) -> usize {
        self.parked.len() + self.tasks.len()
    }

    fn next_sequence(&mut self) -> Option<Sequence> {
        if let Some(parked) = self.parked.pop() {
            return Some(parked);
        }
        let task = self.tasks.next()?;
        let audience = self.next_private_audience().unwrap_or(Audience::Everyone(task.adapter()));
        let sequence = Sequence::new(self.id, self.made, task, audience);
        self.made += 1;
        Some(sequence)
    }

    fn next_private_audience(&self) -> Option<Audience> {
        match self.sharing {
            Sharing::Open => None,
            Sharing::Private { choices } => Some(Audience::Only { request: self.id, prompt: self.made / choices }),
        }
    }

    fn has_waiting(&self, audience: Audience) -> bool {
        let is_next = self.tasks.len() > 0 && self.next_private_audience() == Some(audience);
        is_next || self.parked.iter().any(|sequence| sequence.audience == audience)
    }
}

#[derive(Default)]
pub struct Roster {
    /// Both lists have their oldest first.
    requests: Vec<Request>,
    pub running: Vec<Sequence>,
}

impl Roster {
    pub fn add(&mut self, id: RequestId, tasks: Tasks, sharing: Sharing) {
        self.requests.push(Request { id, sharing, tasks, made: 0, parked: Vec::new(), is_paused: false });
    }

    pub fn has_work(&self) -> bool {
        self.requests.iter().any(|request| !request.is_paused)
    }

    pub fn set_paused(&mut self, id: RequestId, is_paused: bool, prompts: &mut Prompts) {
        if let Some(request) = self.requests.iter_mut().find(|request| request.id == id) {
            request.is_paused = is_paused;
        }
        while is_paused && self.park_youngest(id, prompts) {}
    }

    /// What the request has computed stays cached, if others may reuse it.
    pub fn remove(&mut self, id: RequestId, prompts: &mut Prompts) {
        while self.park_youngest(id, prompts) {}
        self.requests.retain(|request| request.id != id);
        prompts.retain(|audience| self.has(audience));
    }

    /// Frees the slots of tasks that are done, and ends the requests that have failed or have no task left.
    pub fn retire(&mut self, prompts: &mut Prompts) {
        let mut ended = Vec::new();
        for sequence in &mut self.running {
            if let Some(error) = sequence.failure.take().filter(|_| !ended.contains(&sequence.request)) {
                sequence.task.fail(error);
                ended.push(sequence.request);
            }
        }
        for mut sequence in self.running.extract_if(.., |sequence| sequence.task.wants() == Want::Nothing) {
            if matches!(sequence.audience, Audience::Everyone(_)) {
                sequence.park(prompts);
            }
        }
        let finished = self.requests.iter().filter(|request| request.waiting() == 0 && self.slots_of(request.id) == 0);
        ended.extend(finished.map(|request| request.id));
        for id in ended {
            self.remove(id, prompts);
        }
        prompts.retain(|audience| self.has(audience));
    }

    /// A free slot goes to the request that has the fewest, and among those to the oldest. A request with none may
    /// also take one from a request that has several, or from a later one.
    pub fn fill(&mut self, slots: usize, prompts: &mut Prompts) {
        loop {
            let ready = self.requests.iter().filter(|request| !request.is_paused && request.waiting() > 0);
            let Some((held, id)) = ready.map(|request| (self.slots_of(request.id), request.id)).min() else { return };
            if self.running.len() == slots {
                let richest = self.running.iter().map(|other| (self.slots_of(other.request), other.request)).max();
                match richest {
                    Some((count, other)) if held == 0 && (count > 1 || other > id) => {
                        self.park_youngest(other, prompts)
                    }
                    _ => return,
                };
            }
            let request = self.requests.iter_mut().find(|request| request.id == id);
            let Some(sequence) = request.and_then(Request::next_sequence) else { return };
            // A task that could not be made has failed already.
            if sequence.task.wants() != Want::Nothing {
                let place = self.running.partition_point(|other| other.age() < sequence.age());
                self.running.insert(place, sequence);
            }
        }
    }

    fn has(&self, audience: Audience) -> bool {
        matches!(audience, Audience::Everyone(_))
            || self.running.iter().any(|sequence| sequence.audience == audience)
            || self.requests.iter().any(|request| request.has_waiting(audience))
    }

    fn slots_of(&self, id: RequestId) -> usize {
        self.running.iter().filter(|sequence| sequence.request == id).count()
    }

    /// Returns whether the request had a slot.
    fn park_youngest(&mut self, id: RequestId, prompts: &mut Prompts) -> bool {
        let Some(index) = self.running.iter().rposition(|sequence| sequence.request == id) else { return false };
        let mut sequence = self.running.remove(index);
        sequence.park(prompts);
        if let Some(request) = self.requests.iter_mut().find(|request| request.id == id) {
            request.parked.push(sequence);
        }
        true
    }
}
