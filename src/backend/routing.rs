//! The definition of [`Route`], which the reference and the CPU share. shaders/experts/route.wgsl is the twin.

use crate::exact::{BLOCK, exp, flush, reciprocal, settle, sigmoid};
use crate::plan::{MAX_EXPERTS, MAX_USED_EXPERTS, Route, Routing};

/// The id and the weight of each expert that a row has chosen.
pub fn chosen(choices: &[f32], used: usize) -> impl Iterator<Item = (usize, f32)> {
    (0..used).map(move |slot| (choices[slot] as usize, choices[MAX_USED_EXPERTS + slot]))
}

/// One row's choices.
pub fn route(op: &Route, logits: &[f32], bias: Option<&[f32]>, fault: &mut bool) -> [f32; BLOCK] {
    let Routing { is_sigmoid, normalizes, scale } = op.routing;
    let logits = &logits[..op.count];
    let peak = logits.iter().copied().fold(f32::MIN, f32::max);
    let score = |expert: usize| if is_sigmoid { sigmoid(logits[expert]) } else { exp(logits[expert] - peak) };

    let keys = &mut [0.0; MAX_EXPERTS][..op.count];
    for (expert, key) in keys.iter_mut().enumerate() {
        *key = if is_sigmoid { score(expert) } else { logits[expert] };
        if let Some(bias) = bias {
            *key = settle(*key + bias[expert], fault);
        }
    }
    // No settled key is this low.
    const CHOSEN: f32 = f32::MIN;
    for _ in 0..op.used {
        // The lowest id wins a tie.
        let best = (0..op.count).fold(0, |best, expert| if keys[expert] > keys[best] { expert } else { best });
        keys[best] = CHOSEN;
    }

    let summed = (0..op.count).filter(|&expert| keys[expert] == CHOSEN || !normalizes);
    let total = summed.fold(0.0, |total, expert| total + score(expert));
    let factor = match (is_sigmoid, normalizes) {
        (true, true) => reciprocal(total + Routing::SIGMOID_EPSILON),
        (true, false) => 1.0,
        (false, _) => reciprocal(total),
    };
    let mut choices = [0.0; BLOCK];
    for (slot, expert) in (0..op.count).filter(|&expert| keys[expert] == CHOSEN).enumerate() {
        choices[slot] = expert as f32;
        choices[MAX_USED_EXPERTS + slot] = settle(flush(score(expert) * factor) * scale, fault);
    }
    choices
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::ValueId;

    #[test]
    fn the_lowest_id_wins_a_tie_and_the_chosen_are_in_order() {
        let routing = Routing::softmax(true);
        let op = Route { input: ValueId(0), count: 5, used: 2, routing, bias: None, output: ValueId(1) };
        let choices = route(&op, &[-1.0, 0.0, 0.0, 0.0, 50.0], None, &mut false);
        assert_eq!(chosen(&choices, 2).collect::<Vec<_>>(), [(1, 0.0), (4, reciprocal(1.0))]);
    }
}
