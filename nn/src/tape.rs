//! Differentiates a computation that is made of fused operations alone.
//!
//! burn's graph costs microseconds for each parameter and takes a lock that all threads share, which comes to a
//! tenth of a small minibatch. The tape runs the same kernels backwards, and knows a tensor by its storage.

use std::cell::RefCell;
use std::sync::Arc;

use burn_std::Bytes;
use hashbrown::{HashMap, HashSet};

use crate::Matrix;

type Backward = Box<dyn FnOnce(&[Matrix], &Matrix, Matrix) -> Vec<Option<Matrix>>>;

struct Entry {
    inputs: Vec<Matrix>,
    output: Matrix,
    backward: Backward,
}

struct Tape {
    entries: Vec<Entry>,
    /// The parameters, and all that depends on them.
    variables: HashSet<*const Bytes>,
}

thread_local! {
    static TAPE: RefCell<Option<Tape>> = const { RefCell::new(None) };
}

fn identity(matrix: &Matrix) -> *const Bytes {
    Arc::as_ptr(matrix.storage())
}

pub fn is_recording() -> bool {
    TAPE.with_borrow(Option::is_some)
}

/// Whether a kernel may spare itself the gradient of this input.
pub fn is_constant(input: &Matrix) -> bool {
    TAPE.with_borrow(|tape| tape.as_ref().is_some_and(|tape| !tape.variables.contains(&identity(input))))
}

/// `backward` takes the inputs, the output and its gradient, and gives the gradient of each input.
pub fn record(
    inputs: Vec<Matrix>,
    output: &Matrix,
    backward: impl FnOnce(&[Matrix], &Matrix, Matrix) -> Vec<Option<Matrix>> + 'static,
) {
    if !inputs.iter().all(is_constant) {
        TAPE.with_borrow_mut(|tape| {
            let tape = tape.as_mut().expect("a tape is recording");
            tape.variables.insert(identity(output));
            tape.entries.push(Entry { inputs, output: output.clone(), backward: Box::new(backward) });
        });
    }
}

/// The gradient of the sum of the `losses`, for each of `parameters` that they depend on. Any tape that is recording
/// sees nothing of it.
pub fn gradients(parameters: &[Matrix], losses: impl FnOnce() -> Vec<Matrix>) -> Vec<Option<Matrix>> {
    /// Puts the earlier tape back, even on a panic.
    struct Recording(Option<Tape>);
    impl Drop for Recording {
        fn drop(&mut self) {
            TAPE.set(self.0.take());
        }
    }
    let mut variables = HashSet::with_capacity(4 * parameters.len());
    variables.extend(parameters.iter().map(identity));
    let _recording = Recording(TAPE.replace(Some(Tape { entries: Vec::new(), variables })));
    let losses = losses();
    let entries = TAPE.with_borrow_mut(|tape| tape.as_mut().map(|tape| std::mem::take(&mut tape.entries)));
    let mut gradients = HashMap::with_capacity(2 * parameters.len());
    gradients.extend(losses.iter().map(|loss| (identity(loss), Matrix::new(vec![1.0], 1, 1))));
    for Entry { inputs, output, backward } in entries.into_iter().flatten().rev() {
        let Some(gradient) = gradients.remove(&identity(&output)) else { continue };
        for (input, gradient) in inputs.iter().zip(backward(&inputs, &output, gradient)) {
            let Some(mut gradient) = gradient else { continue };
            if let Some(earlier) = gradients.remove(&identity(input)) {
                gradient.add(&earlier);
            }
            gradients.insert(identity(input), gradient);
        }
    }
    parameters.iter().map(|parameter| gradients.remove(&identity(parameter))).collect()
}
