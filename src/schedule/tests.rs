//! The scheduler's policy, on a fake back end.

use super::fake::{Fake, Greedy, Machine, Outcome, POISON, Probe, clock};
use super::pace::BUDGET_MS;
use super::{RequestId, Scheduler, Sharing, Task};
use crate::backend::{Capacity, MAX_IN_FLIGHT, SEQUENCE_STATES};
use crate::error::ErrorCode;
use crate::exact::Random;
use futures_util::FutureExt;
use std::cell::RefCell;
use std::rc::Rc;

const CONTEXT: usize = 512;

/// With room for two contexts.
fn cpu(sequences: usize) -> Machine {
    let capacity = Capacity::new(32, CONTEXT, sequences);
    Machine { capacity, window: None, is_recurrent: false, max_in_flight: 1, alphabet: 90 }.with_pages(16, 1)
}

fn gpu(sequences: usize) -> Machine {
    Machine { max_in_flight: MAX_IN_FLIGHT, ..cpu(sequences) }
}

/// Prompts of one stem share their start, and those of different stems share nothing.
fn prompt(stem: u32, length: usize) -> Vec<u32> {
    let mut random = Random::new(stem.into());
    (0..length).map(|index| if index == 0 { stem } else { random.below(90) as u32 }).collect()
}

#[derive(Clone)]
struct Ask {
    prompt: Vec<u32>,
    count: usize,
    choices: usize,
    cache_prompt: bool,
    needs_host: bool,
    guesses: bool,
}

fn ask(stem: u32, length: usize, count: usize) -> Ask {
    Ask { prompt: prompt(stem, length), count, choices: 1, cache_prompt: true, needs_host: false, guesses: false }
}

struct Sent {
    id: RequestId,
    ask: Ask,
    outcomes: Vec<Rc<RefCell<Outcome>>>,
}

impl Sent {
    fn tokens(&self) -> usize {
        self.outcomes.iter().map(|outcome| outcome.borrow().answer.len()).sum()
    }

    fn reused(&self) -> usize {
        self.outcomes[0].borrow().reused
    }

    fn error(&self) -> Option<ErrorCode> {
        self.outcomes.iter().find_map(|outcome| Some(outcome.borrow().error.as_ref()?.code))
    }
}

struct Rig {
    machine: Machine,
    probe: Rc<RefCell<Probe>>,
    scheduler: Scheduler,
    requests: u64,
}

impl Rig {
    fn new(machine: Machine) -> Self {
        let probe = Rc::default();
        let fake = || Box::new(Fake::new(machine, &probe));
        let scheduler = Scheduler::new(fake(), fake(), true, clock).unwrap();
        Self { machine, probe, scheduler, requests: 0 }
    }

    fn send(&mut self, ask: Ask) -> Sent {
        let outcomes: Vec<Rc<RefCell<Outcome>>> = (0..ask.choices).map(|_| Rc::default()).collect();
        let tasks = outcomes.iter().map(|outcome| {
            let end = ask.prompt.len() + ask.count;
            let task = Greedy {
                tokens: ask.prompt.clone(),
                end,
                needs_host: ask.needs_host,
                guesses: ask.guesses,
                outcome: outcome.clone(),
            };
            Box::new(task) as Box<dyn Task>
        });
        self.requests += 1;
        let id = RequestId(self.requests);
        let sharing = if ask.cache_prompt { Sharing::Open } else { Sharing::Private { choices: ask.choices } };
        self.scheduler.add(id, Box::new(tasks.collect::<Vec<_>>().into_iter()), sharing);
        Sent { id, ask, outcomes }
    }

    fn steps(&mut self, count: usize) {
        for _ in 0..count {
            if self.scheduler.has_work() {
                self.scheduler.step().now_or_never().unwrap();
            }
        }
    }

    fn finish(&mut self) {
        self.steps(20_000);
        assert!(!self.scheduler.has_work(), "the scheduler is stuck");
    }

    /// Runs a request by itself.
    fn answer(&mut self, ask: Ask) -> Sent {
        let sent = self.send(ask);
        self.finish();
        self.assert_right(&sent);
        sent
    }

    fn assert_right(&self, sent: &Sent) {
        assert_eq!(sent.error(), None);
        let expected = self.machine.answer(&sent.ask.prompt, sent.ask.count);
        assert!(sent.outcomes.iter().all(|outcome| outcome.borrow().answer == expected), "{:?}", sent.id);
    }

    fn rows_computed(&self) -> usize {
        self.probe.borrow().steps.iter().flatten().map(|(_, rows)| rows).sum()
    }
}

#[test]
fn eight_answers_take_the_steps_of_one() {
    for machine in [cpu(8), gpu(8)] {
        let mut rig = Rig::new(machine);
        let sent: Vec<_> = (0..8).map(|stem| rig.send(ask(stem, 4, 50))).collect();
        rig.finish();
        sent.iter().for_each(|sent| rig.assert_right(sent));
        let stats = rig.scheduler.stats();
        assert_eq!((stats.steps, stats.batched_steps, stats.most_sequences), (50, 50, 8));
        let fed_rows = if machine.max_in_flight > 1 { 8 * 49 } else { 0 };
        assert_eq!(rig.probe.borrow().fed_rows, fed_rows);
    }
}

#[test]
fn a_long_prefill_does_not_stall_decoding() {
    let mut rig = Rig::new(cpu(8));
    let decoding = rig.send(ask(0, 4, 100));
    rig.steps(1);
    let long = rig.send(ask(1, 400, 1));
    rig.steps(10);
    assert_eq!((decoding.tokens(), long.tokens()), (11, 0));
    assert_eq!(rig.probe.borrow().steps[10], [(13, 1), (9 * 31, 31)]);
}

#[test]
fn a_short_request_overtakes_a_long_one_which_is_not_starved() {
    let mut rig = Rig::new(cpu(8));
    let long = rig.send(ask(0, 400, 1));
    rig.steps(1);
    let short = rig.send(ask(1, 10, 3));
    rig.steps(3);
    assert_eq!((long.tokens(), short.tokens()), (0, 3));
    for stem in 2..60 {
        rig.send(ask(stem, 32, 1));
        rig.steps(1);
    }
    rig.assert_right(&long);
}

#[test]
fn with_one_slot_requests_run_in_order() {
    let mut rig = Rig::new(cpu(1));
    let first = rig.send(Ask { choices: 2, ..ask(0, 100, 10) });
    let second = rig.send(ask(1, 1, 1));
    rig.steps(4 + 9 + 10);
    assert_eq!((first.tokens(), second.tokens()), (20, 0));
    rig.steps(1);
    rig.assert_right(&second);
}

#[test]
fn a_request_with_many_choices_leaves_a_slot_to_the_next() {
    let mut rig = Rig::new(cpu(4));
    let many = rig.send(Ask { choices: 12, ..ask(0, 10, 60) });
    rig.steps(5);
    let next = rig.send(ask(1, 10, 3));
    rig.steps(3);
    rig.assert_right(&next);
    rig.finish();
    rig.assert_right(&many);
}

#[test]
fn choices_prefill_once_with_or_without_the_prompt_cache() {
    let sliding = Machine { window: Some(20), ..cpu(4) }.with_pages(16, 10);
    for machine in [cpu(4), gpu(4), sliding] {
        for cache_prompt in [true, false] {
            let mut rig = Rig::new(machine);
            rig.answer(Ask { choices: 6, cache_prompt, ..ask(0, 300, 90) });
            // Each later choice runs the prompt's last token again, for its logits.
            assert_eq!(rig.rows_computed(), 299 + 6 * 90);
        }
    }
}

#[test]
fn requests_that_come_together_compute_their_common_start_about_once() {
    let mut rig = Rig::new(cpu(8));
    let questions = (0..4).map(|stem| Ask { prompt: [prompt(0, 300), prompt(stem, 10)].concat(), ..ask(0, 0, 1) });
    let sent: Vec<_> = questions.map(|ask| rig.send(ask)).collect();
    rig.finish();
    sent.iter().for_each(|sent| rig.assert_right(sent));
    assert_eq!(rig.rows_computed(), 300 + 4 * 10);
}

#[test]
fn when_room_runs_out_the_oldest_prompt_goes_first() {
    let mut rig = Rig::new(cpu(8));
    for stem in [0, 1, 2, 0, 3] {
        rig.answer(ask(stem, 5 * 64, 1));
    }
    assert_eq!([0, 2, 3].map(|stem| rig.answer(ask(stem, 4 * 64 + 1, 1)).reused()), [256; 3]);
    assert!(rig.answer(ask(1, 4 * 64 + 1, 1)).reused() <= 64);
}

#[test]
fn a_request_without_cache_prompt_neither_reuses_nor_displaces_others_prompts() {
    let mut rig = Rig::new(cpu(8));
    rig.answer(ask(0, 400, 1));
    for stem in 0..20 {
        assert_eq!(rig.answer(Ask { cache_prompt: false, ..ask(stem, 400, 5) }).reused(), 0);
    }
    assert_eq!([19, 0].map(|stem| rig.answer(ask(stem, 400, 1)).reused()), [0, 399]);
}

#[test]
fn requests_wait_for_room_and_compute_nothing_twice() {
    let mut rig = Rig::new(cpu(8).with_pages(8, 1));
    let sent: Vec<_> = (0..4).map(|stem| rig.send(ask(stem, 300, 10))).collect();
    rig.finish();
    sent.iter().for_each(|sent| rig.assert_right(sent));
    assert_eq!((rig.rows_computed(), rig.scheduler.stats().most_sequences), (4 * 309, 1));
}

#[test]
fn answers_that_outgrow_the_cache_give_way_to_the_oldest_without_thrashing() {
    let mut rig = Rig::new(cpu(8).with_pages(8, 1));
    let sent: Vec<_> = (0..8).map(|stem| rig.send(ask(stem, 10, 400))).collect();
    rig.finish();
    sent.iter().for_each(|sent| rig.assert_right(sent));
    assert!(rig.rows_computed() < 2 * 8 * 410, "{}", rig.rows_computed());
}

#[test]
fn a_sliding_layer_keeps_only_its_window_and_that_of_the_prompts_end() {
    let mut rig = Rig::new(Machine { window: Some(20), ..cpu(8) }.with_pages(16, 18));
    rig.answer(ask(0, 200, 300));
    assert_eq!(rig.scheduler.backend().unwrap().pages().sliding, 6);
    assert_eq!(rig.answer(ask(0, 200, 1)).reused(), 199);
    assert_eq!(rig.answer(ask(0, 70, 1)).reused(), 0);
}

fn recurrent(machine: Machine) -> Machine {
    let states = SEQUENCE_STATES * (machine.capacity.sequences + 2);
    Machine { is_recurrent: true, ..machine }.with_pages(64, 1).with_states(states)
}

#[test]
fn as_many_recurrent_chats_as_sequences_each_reuse_their_last_prompt() {
    for (machine, at_once) in [(cpu(1), false), (cpu(8), false), (cpu(8), true), (gpu(1), false), (gpu(8), true)] {
        let mut rig = Rig::new(recurrent(machine));
        // Waits as long as Firefox's make a GPU send many steps ahead.
        rig.probe.borrow_mut().tick_ms = Some(100.0);
        for turn in 0..4 {
            let mut sent = Vec::new();
            for chat in 0..machine.capacity.sequences {
                sent.push(rig.send(ask(chat as u32, 40 * (turn + 1), 60)));
                if !at_once {
                    rig.finish();
                }
            }
            rig.finish();
            for sent in &sent {
                rig.assert_right(sent);
                assert_eq!(sent.reused(), (40 * turn).saturating_sub(8), "{:?}", machine.capacity);
            }
        }
    }
}

#[test]
fn a_recurrent_state_serves_a_regenerate_the_next_turn_and_other_choices() {
    for machine in [cpu(4), gpu(4)].map(recurrent) {
        let mut rig = Rig::new(machine);
        let first = rig.answer(Ask { choices: 3, ..ask(0, 200, 20) });
        assert_eq!(rig.rows_computed(), 192 + 3 * (8 + 19));
        assert_eq!(rig.probe.borrow().fed_rows > 40, machine.max_in_flight > 1);
        assert_eq!(rig.answer(ask(0, 200, 1)).reused(), 192);

        let answer = first.outcomes[0].borrow().answer.clone();
        let same_history = [prompt(0, 200), answer.clone(), prompt(1, 30)].concat();
        assert_eq!(rig.answer(Ask { prompt: same_history, ..ask(0, 0, 1) }).reused(), 219);
        let respelt_history = [prompt(0, 196), vec![98], answer].concat();
        assert_eq!(rig.answer(Ask { prompt: respelt_history, ..ask(0, 0, 1) }).reused(), 192);
    }
}

#[test]
fn a_common_start_that_cannot_be_rewound_to_is_kept_once_two_prompts_have_parted_there() {
    for machine in [recurrent(cpu(1)), Machine { window: Some(3), ..cpu(4) }.with_pages(16, 18)] {
        let mut rig = Rig::new(machine);
        let question = |stem| Ask { prompt: [prompt(0, 100), prompt(stem, 160)].concat(), ..ask(0, 0, 1) };
        assert_eq!([91, 92, 93, 94].map(|stem| rig.answer(question(stem)).reused()), [0, 0, 100, 100]);
    }
}

#[test]
fn a_fault_in_a_shared_step_fails_only_its_own_request() {
    for machine in [cpu(8), gpu(8)] {
        let mut rig = Rig::new(machine);
        let sound = [rig.send(ask(0, 4, 20)), rig.send(ask(1, 100, 20))];
        rig.steps(2);
        let poisoned = rig.send(Ask { prompt: vec![1, 2, POISON, 3], choices: 2, ..ask(0, 0, 5) });
        rig.finish();
        sound.iter().for_each(|sent| rig.assert_right(sent));
        assert_eq!((poisoned.error(), poisoned.tokens()), (Some(ErrorCode::Numerical), 0));
    }
}

#[test]
fn several_sequences_draft_in_one_step() {
    let mut rig = Rig::new(Machine { alphabet: 2, ..cpu(8) });
    let sent: Vec<_> = (0..3).map(|stem| rig.send(ask(stem, 3, 250))).collect();
    rig.finish();
    for sent in &sent {
        rig.assert_right(sent);
        assert!(sent.outcomes[0].borrow().drafts_accepted > 20);
    }
    let drafting =
        |step: &Vec<(usize, usize)>| step.iter().filter(|&&(position, rows)| position > 0 && rows > 1).count();
    assert_eq!(rig.probe.borrow().steps.iter().map(drafting).max(), Some(3));
}

#[test]
fn a_sequence_that_needs_the_host_keeps_pace_with_those_that_do_not() {
    let mut rig = Rig::new(gpu(8));
    let sent = [rig.send(ask(0, 4, 40)), rig.send(Ask { needs_host: true, ..ask(1, 4, 20) })];
    rig.steps(20);
    assert_eq!((sent[0].tokens(), sent[1].tokens(), rig.probe.borrow().fed_rows), (20, 20, 1));
}

#[test]
fn steps_after_a_wrongly_guessed_mask_are_thrown_away() {
    let answers = [true, false].map(|needs_host| {
        let mut rig = Rig::new(gpu(8));
        let [guessing, plain] =
            [Ask { guesses: true, needs_host, ..ask(0, 4, 90) }, ask(1, 4, 90)].map(|ask| rig.send(ask));
        rig.finish();
        rig.assert_right(&plain);
        assert_eq!(rig.probe.borrow().fed_rows > 100, !needs_host);
        guessing.outcomes[0].take().answer
    });
    assert_eq!(answers[0], answers[1]);
    assert_ne!(answers[0], gpu(8).answer(&prompt(0, 4), 90), "the masks have an effect");
}

/// With steps of up to 512 rows. One op takes `op_ms` for one row, and 0.05 is what the pace expects at first.
fn timed_gpu(op_ms: f64) -> Rig {
    let rig = Rig::new(Machine { capacity: Capacity::new(512, 4096, 8), ..gpu(8) });
    rig.probe.borrow_mut().op_ms = op_ms;
    rig
}

impl Rig {
    /// What each submit of a new prompt's prefill takes.
    fn time_prefill(&mut self, stem: u32, length: usize) -> Vec<f64> {
        self.probe.borrow_mut().submit_ms.clear();
        self.answer(ask(stem, length, 1));
        self.probe.borrow().submit_ms.clone()
    }
}

fn longest(times: &[f64]) -> f64 {
    times.iter().copied().fold(0.0, f64::max)
}

#[test]
fn a_slow_gpus_submits_shrink_to_the_budget_and_again_after_a_loss() {
    let mut rig = timed_gpu(0.3);
    let times = rig.time_prefill(0, 640);
    assert!(times[0] > 5.0 * BUDGET_MS, "{times:?}");
    // The first step has so many rows that each of its 100 ops alone passes the budget.
    assert!((0.75 * BUDGET_MS..=BUDGET_MS).contains(&longest(&times[100..])), "{times:?}");

    rig.probe.borrow_mut().must_lose = true;
    let times = rig.time_prefill(1, 640);
    assert_eq!(rig.probe.borrow().losses, 1);
    assert!((0.3 * BUDGET_MS..=0.5 * BUDGET_MS).contains(&longest(&times[1..])), "{times:?}");
}

#[test]
fn a_fast_gpu_soon_takes_whole_steps() {
    let mut rig = timed_gpu(0.0005);
    rig.time_prefill(0, 2048);
    assert_eq!(rig.time_prefill(1, 2048).len(), 4);
}

#[test]
fn a_browser_that_answers_only_every_100_ms_does_not_make_submits_shrink_for_ever() {
    let mut rig = timed_gpu(0.01);
    rig.probe.borrow_mut().tick_ms = Some(100.0);
    let start = clock();
    let times = rig.time_prefill(0, 4000);
    assert!(times.iter().sum::<f64>() > 0.6 * (clock() - start) && longest(&times) < 300.0, "{times:?}");
}

#[test]
fn a_cancel_ends_a_long_prefill_within_one_submit() {
    let mut rig = timed_gpu(0.05);
    let long = rig.send(ask(0, 2000, 1));
    rig.steps(3);
    assert_eq!((rig.probe.borrow().submit_ms.len(), rig.probe.borrow().steps.len()), (3, 0));
    rig.scheduler.cancel(long.id);
    assert_eq!(rig.time_prefill(1, 4).len(), 1);
}

#[test]
fn a_prompt_that_waits_for_pages_does_not_stop_steps_in_flight() {
    let mut rig = Rig::new(gpu(8).with_pages(8, 1));
    rig.send(ask(0, 300, 100));
    rig.steps(20);
    rig.send(ask(1, 400, 1));
    let before = rig.probe.borrow().fed_rows;
    rig.steps(50);
    assert!(rig.probe.borrow().fed_rows - before > 40);
}

#[test]
fn a_failed_reload_costs_one_request_and_the_others_go_on() {
    let mut rig = Rig::new(gpu(8));
    let sent: Vec<_> = (0..3).map(|stem| rig.send(ask(stem, 40, 20))).collect();
    rig.steps(8);
    rig.probe.borrow_mut().must_lose = true;
    rig.probe.borrow_mut().failing_reloads = 1;
    rig.finish();
    assert_eq!((sent[0].error(), rig.probe.borrow().losses), (Some(ErrorCode::GpuFailed), 1));
    sent[1..].iter().for_each(|sent| rig.assert_right(sent));
}

#[test]
fn a_device_that_refuses_more_pages_fails_only_what_cannot_fit_alone() {
    let mut rig = Rig::new(gpu(8));
    rig.probe.borrow_mut().most_pages = Some(4);
    let sent = [rig.send(ask(0, 150, 50)), rig.send(ask(1, 300, 1)), rig.send(ask(2, 150, 50))];
    rig.finish();
    rig.assert_right(&sent[0]);
    rig.assert_right(&sent[2]);
    assert_eq!(sent[1].error(), Some(ErrorCode::OutOfMemory));
    rig.probe.borrow_mut().most_pages = None;
    rig.answer(ask(1, 300, 1));
}

#[test]
fn random_arrivals_pauses_cancels_faults_and_losses_change_no_answer() {
    for seed in 0..600 {
        let mut random = Random::new(seed);
        let machine = Machine {
            capacity: Capacity::new([1, 8, 32, 64][random.below(4)], CONTEXT, 1 + random.below(8)),
            window: [None, Some(1), Some(20), Some(130)][random.below(4)],
            is_recurrent: random.below(3) == 0,
            max_in_flight: [1, MAX_IN_FLIGHT][random.below(2)],
            alphabet: [2, 90][random.below(2)],
        };
        let machine = machine.with_pages([8, 9, 16][random.below(3)], [1, 2, 18][random.below(3)]);
        let mut rig = Rig::new(machine.with_states([2, 3, 30][random.below(3)]));
        let mut sent: Vec<Sent> = Vec::new();
        for _ in 0..30 {
            let chosen = random.below(sent.len().max(1));
            match (random.below(10), sent.get(chosen)) {
                (0 | 1, Some(chosen)) => rig.scheduler.set_paused(chosen.id, random.below(2) == 0),
                (2, Some(_)) => rig.scheduler.cancel(sent.remove(chosen).id),
                (3, _) => rig.probe.borrow_mut().must_lose = random.below(3) == 0,
                (4, _) => {
                    _ = rig.send(Ask { prompt: [prompt(0, random.below(90)), vec![POISON]].concat(), ..ask(0, 0, 3) })
                }
                _ => {
                    let length = [1 + random.below(300), 64, 65, 128][random.below(4)];
                    let mut ask = ask(random.below(2) as u32, length, 1 + random.below(100));
                    ask.prompt.extend(prompt(seed as u32 % 7, random.below(3)));
                    ask.choices = [1, 1, 3][random.below(3)];
                    ask.cache_prompt = random.below(4) > 0;
                    ask.needs_host = random.below(6) == 0;
                    sent.push(rig.send(ask));
                }
            }
            rig.steps(random.below(30));
        }
        sent.iter().for_each(|sent| rig.scheduler.set_paused(sent.id, false));
        rig.finish();
        sent.iter().for_each(|sent| rig.assert_right(sent));
    }
}
