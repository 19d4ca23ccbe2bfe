//! Differentiates a computation that is made of fused operations alone.
//!
//! burn's graph costs microseconds for each parameter and takes a lock that all threads share, which comes to a
//! tenth of a small minibatch. The tape runs the same kernels backwards, and knows a tensor by its storage.

use std::cell::RefCell;
use std::sync::Arc;

use hashbrown::HashMap;

use crate::Matrix;

type Backward = Box<dyn FnOnce(&[Matrix], &Matrix, Matrix) -> Vec<Option<Matrix>>>;

struct Entry {
    inputs: Vec<Matrix>,
    output: Matrix,
    backward: Backward,
}

thread_local! {
    static ENTRIES: RefCell<Option<Vec<Entry>>> = const { RefCell::new(None) };
}

pub fn is_recording() -> bool {
    ENTRIES.with_borrow(Option::is_some)
}

/// `backward` takes the inputs, the output and its gradient, and gives the gradient of each input.
pub fn record(
    inputs: Vec<Matrix>,
    output: &Matrix,
    backward: impl FnOnce(&[Matrix], &Matrix, Matrix) -> Vec<Option<Matrix>> + 'static,
) {
    let entry = Entry { inputs, output: output.clone(), backward: Box::new(backward) };
    ENTRIES.with_borrow_mut(|entries| entries.as_mut().expect("a tape is recording").push(entry));
}

/// The gradient of the sum of the `losses`, for each of `parameters` that they depend on.
pub fn gradients(parameters: &[Matrix], losses: impl FnOnce() -> Vec<Matrix>) -> Vec<Option<Matrix>> {
    /// Ends the recording even on a panic.
    struct Recording;
    impl Drop for Recording {
        fn drop(&mut self) {
            ENTRIES.set(None);
        }
    }
    ENTRIES.set(Some(Vec::new()));
    let (_recording, losses) = (Recording, losses());
    let entries = ENTRIES.take().expect("tapes do not nest");
    let identity = |matrix: &Matrix| Arc::as_ptr(matrix.storage());
    let mut gradients = HashMap::with_capacity(2 * parameters.len());
    gradients.extend(losses.iter().map(|loss| (identity(loss), Matrix::new(vec![1.0], 1, 1))));
    for Entry { inputs, output, backward } in entries.into_iter().rev() {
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
