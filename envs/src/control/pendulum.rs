//! A rod to swing up with a weak motor. The state is its angle from upright, and its rate of turn.

use std::f64::consts::{PI, TAU};

use super::Body;

const SECONDS: f64 = 0.05;
const MAX_TORQUE: f64 = 2.0;
const MAX_RATE: f64 = 8.0;

pub const BODY: Body = Body {
    start: |random| [random.within(PI), random.within(1.0), 0.0, 0.0],
    push,
    measure: |[angle, rate, ..]| [angle.cos(), angle.sin(), rate, 0.0],
    is_velocity: &[false, false, true],
    meaning: "The pendulum's rate of turn",
    action_bound: Some(MAX_TORQUE),
    step_limit: 200,
    // The hardest start costs a good policy about 400, and a rod that never stays up costs over 600.
    success: -500.0,
};

fn push([angle, rate, ..]: &mut [f64; 4], action: f32) -> (f64, bool) {
    let torque = MAX_TORQUE * f64::from(action.clamp(-1.0, 1.0));
    let tilt = (*angle + PI).rem_euclid(TAU) - PI;
    let cost = tilt * tilt + 0.1 * *rate * *rate + 0.001 * torque * torque;
    // A uniform rod of unit mass and length, under a gravity of 10.
    *rate = (*rate + (15.0 * angle.sin() + 3.0 * torque) * SECONDS).clamp(-MAX_RATE, MAX_RATE);
    *angle += *rate * SECONDS;
    (-cost, false)
}
