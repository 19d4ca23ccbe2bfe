//! The parts that read a symbolic view and its mission, such as BabyAI's.

pub mod mission;
pub mod object_attention;
pub mod phrases;
