/// What the [`crate::EnvSpec::actions`] outputs of a policy stand for. An action is a few floats, whatever its kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ActionKind {
    /// One of that many actions.
    #[default]
    Choice,
    /// Several choices at once, each among this many. The sizes add up to the outputs.
    Choices(Vec<usize>),
    /// That many numbers, of which those from -1 to 1 are tried first.
    Numbers,
}

impl ActionKind {
    /// The floats in one action.
    pub fn width(&self, outputs: usize) -> usize {
        match self {
            Self::Choice => 1,
            Self::Choices(sizes) => sizes.len(),
            Self::Numbers => outputs,
        }
    }
}
