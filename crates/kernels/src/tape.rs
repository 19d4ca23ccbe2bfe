//! A shortcut for differentiating a computation that turns out to be made of fused operations alone.
//!
//! burn's graph costs microseconds for each parameter and takes a lock that all threads share, which comes to a tenth
//! of a small minibatch. The tape runs the same kernels backwards without it.
//!
//! The tape cannot give a wrong gradient. Its tensors are on the autodiff device, where every operation of burn's,
//! `detach` included, makes a node with a new id. If a node that the tape did not make reaches a fused operation or the
//! loss, the tape gives up, and the caller uses burn's graph.

use std::cell::RefCell;
use std::sync::Arc;

use burn::backend::autodiff::NodeId;
use burn::backend::{Autodiff, Flex};
use burn::tensor::{Device, Tensor};
use burn_std::Bytes;
use hashbrown::HashMap;

use crate::Matrix;

type Backward = Box<dyn FnOnce(&[Matrix], &Matrix, Matrix) -> Vec<Option<Matrix>>>;

/// What the tape knows of a node.
#[derive(Clone, Copy)]
enum Role {
    Constant,
    /// A learnt parameter or something that depends on one, with the place of its gradient.
    Variable(usize),
}

struct Entry {
    inputs: Vec<Matrix>,
    roles: Vec<Role>,
    output: Matrix,
    /// The place of the output's gradient.
    place: usize,
    backward: Backward,
}

#[derive(Default)]
struct Tape {
    entries: Vec<Entry>,
    roles: HashMap<NodeId, Role>,
    variables: usize,
    has_met_unknown_node: bool,
}

thread_local! {
    static TAPE: RefCell<Option<Tape>> = const { RefCell::new(None) };
    /// The storage of those inputs of the running backward kernel that need no gradient.
    static CONSTANT_INPUTS: RefCell<Vec<*const Bytes>> = const { RefCell::new(Vec::new()) };
}

/// A tensor's values and, on the autodiff device, its node.
pub struct Operand {
    pub matrix: Matrix,
    node: Option<NodeId>,
}

impl Operand {
    /// The tensor must be on the default device.
    pub fn of<const D: usize>(tensor: Tensor<D>) -> Self {
        if !tensor.device().is_autodiff() {
            return Self { matrix: Matrix::of(tensor), node: None };
        }
        let tracked = tensor.try_into_primitive::<Autodiff<Flex>>().expect("the device is flex");
        Self { matrix: Matrix::from_primitive(tracked.primitive()), node: Some(tracked.id()) }
    }
}

impl Tape {
    fn role_of(&mut self, operand: &Operand) -> Role {
        let role = operand.node.map_or(Some(Role::Constant), |node| self.roles.get(&node).copied());
        self.has_met_unknown_node |= role.is_none();
        role.unwrap_or(Role::Constant)
    }

    fn new_variable(&mut self) -> usize {
        self.variables += 1;
        self.variables - 1
    }

    fn admit<const D: usize>(&mut self, tensor: Tensor<D>, role: Role) -> Tensor<D> {
        let tracked = tensor.autodiff().try_into_primitive::<Autodiff<Flex>>().expect("the device is flex");
        self.roles.insert(tracked.id(), role);
        Tensor::from_primitive::<Autodiff<Flex>>(tracked)
    }
}

fn with_tape<R>(work: impl FnOnce(&mut Tape) -> R) -> R {
    TAPE.with_borrow_mut(|tape| work(tape.as_mut().expect("a tape is recording")))
}

pub fn is_recording() -> bool {
    TAPE.with_borrow(Option::is_some)
}

/// Whether a backward kernel may spare itself the gradient of this input.
pub fn is_constant(input: &Matrix) -> bool {
    CONSTANT_INPUTS.with_borrow(|constants| constants.contains(&Arc::as_ptr(input.storage())))
}

/// Puts data on the autodiff device, as a node that any recording tape knows.
pub fn constant<const D: usize>(tensor: Tensor<D>) -> Tensor<D> {
    if is_recording() { with_tape(|tape| tape.admit(tensor, Role::Constant)) } else { tensor.autodiff() }
}

/// Makes a parameter the next of those that the recording tape gives gradients for.
pub fn parameter<const D: usize>(tensor: Tensor<D>, is_learnt: bool) -> Tensor<D> {
    with_tape(|tape| {
        let place = tape.new_variable();
        tape.admit(tensor, if is_learnt { Role::Variable(place) } else { Role::Constant })
    })
}

/// Gives an operation's `output` as a tensor of this `shape`. `backward` takes the inputs, the output and its gradient,
/// and gives the gradient of each input.
pub fn record<const D: usize>(
    inputs: Vec<Operand>,
    output: Matrix,
    shape: [usize; D],
    backward: impl FnOnce(&[Matrix], &Matrix, Matrix) -> Vec<Option<Matrix>> + 'static,
) -> Tensor<D> {
    let tensor = output.clone().into_shape(shape, &Device::flex());
    with_tape(|tape| {
        let roles: Vec<Role> = inputs.iter().map(|input| tape.role_of(input)).collect();
        if roles.iter().all(|role| matches!(role, Role::Constant)) {
            return tape.admit(tensor, Role::Constant);
        }
        let place = tape.new_variable();
        let inputs = inputs.into_iter().map(|input| input.matrix).collect();
        tape.entries.push(Entry { inputs, roles, output, place, backward: Box::new(backward) });
        tape.admit(tensor, Role::Variable(place))
    })
}

/// Runs `work` with this tape, or none, in place of the thread's. Gives the tape back.
fn recording_on<R>(tape: Option<Tape>, work: impl FnOnce() -> R) -> (R, Option<Tape>) {
    /// Puts the earlier tape back, even on a panic.
    struct Earlier(Option<Tape>);
    impl Drop for Earlier {
        fn drop(&mut self) {
            TAPE.set(self.0.take());
        }
    }
    let _earlier = Earlier(TAPE.replace(tape));
    (work(), TAPE.take())
}

/// Runs `work` where no tape of this thread sees it.
pub fn suspended<R>(work: impl FnOnce() -> R) -> R {
    recording_on(None, work).0
}

/// What the tape has worked out.
pub struct Differentiated {
    pub loss: f32,
    /// For each [`parameter`] that the loss depends on.
    pub gradients: Vec<Option<Matrix>>,
}

/// `terms` must start by declaring this many [`parameter`]s, and gives the terms of a loss. `None` where that used
/// anything but fused operations.
pub fn differentiate(parameters: usize, terms: impl FnOnce() -> Vec<Tensor<1>>) -> Option<Differentiated> {
    let tape = Tape { roles: HashMap::with_capacity(4 * parameters), ..Tape::default() };
    let (terms, tape) = recording_on(Some(tape), terms);
    let mut tape = tape.expect("the tape is given back");
    let terms: Vec<Operand> = terms.into_iter().map(Operand::of).collect();
    let roles: Vec<Role> = terms.iter().map(|term| tape.role_of(term)).collect();
    if tape.has_met_unknown_node {
        return None;
    }
    let mut gradients = vec![None; tape.variables];
    roles.into_iter().for_each(|role| accumulate(&mut gradients, role, Matrix::new(vec![1.0], 1, 1)));
    for Entry { inputs, roles, output, place, backward } in tape.entries.into_iter().rev() {
        let Some(gradient) = gradients[place].take() else { continue };
        note_constants(&inputs, &roles);
        for (role, gradient) in roles.into_iter().zip(backward(&inputs, &output, gradient)) {
            gradient.into_iter().for_each(|gradient| accumulate(&mut gradients, role, gradient));
        }
    }
    note_constants(&[], &[]);
    gradients.truncate(parameters);
    Some(Differentiated { loss: terms.iter().map(|term| term.matrix.values()[0]).sum(), gradients })
}

fn accumulate(gradients: &mut [Option<Matrix>], role: Role, mut gradient: Matrix) {
    let Role::Variable(place) = role else { return };
    if let Some(earlier) = gradients[place].take() {
        gradient.add(&earlier);
    }
    gradients[place] = Some(gradient);
}

/// One storage can be both a variable and a constant of an operation, and then needs its gradient.
fn note_constants(inputs: &[Matrix], roles: &[Role]) {
    let storages = inputs.iter().map(|input| Arc::as_ptr(input.storage()));
    let variables = storages.clone().zip(roles).filter(|(_, role)| matches!(role, Role::Variable(_)));
    CONSTANT_INPUTS.with_borrow_mut(|constants| {
        constants.clear();
        constants
            .extend(storages.filter(|storage| variables.clone().all(|(variable, _)| variable != *storage)));
    });
}
