//! A pole to balance on a cart. The state is the cart's place and speed, and the pole's angle and rate of turn.

use super::Body;

const SECONDS: f64 = 0.02;
const GRAVITY: f64 = 9.8;
const FORCE: f64 = 10.0;
const POLE_MASS: f64 = 0.1;
const MASS: f64 = 1.0 + POLE_MASS;
/// From the hinge to the pole's middle.
const ARM: f64 = 0.5;
const TRACK: f64 = 2.4;
const MAX_TILT: f64 = 12.0_f64.to_radians();

pub const BODY: Body = Body {
    start: |random| [(); 4].map(|()| random.within(0.05)),
    push,
    measure: |state| state,
    is_velocity: &[false, true, false, true],
    meaning: "The cart's speed, and the pole's rate of turn",
    action_bound: None,
    step_limit: 500,
    success: 475.0,
};

fn push(state: &mut [f64; 4], action: f32) -> (f64, bool) {
    let [_, speed, angle, rate] = *state;
    let force = if action == 1.0 { FORCE } else { -FORCE };
    let (sine, cosine) = angle.sin_cos();
    let lever = POLE_MASS * ARM / MASS;
    // The cart's acceleration, were the pole's rate to stay as it is.
    let shove = force / MASS + lever * rate * rate * sine;
    let spin = (GRAVITY * sine - cosine * shove) / (4.0 / 3.0 * ARM - lever * cosine * cosine);
    let slopes = [speed, shove - lever * spin * cosine, rate, spin];
    state.iter_mut().zip(slopes).for_each(|(number, slope)| *number += SECONDS * slope);
    (1.0, state[0].abs() > TRACK || state[2].abs() > MAX_TILT)
}
