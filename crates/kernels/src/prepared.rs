//! Remembers weights as kernels lay them out, so that all the steps of a rollout share that work.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use burn_std::Bytes;

use crate::Matrix;
use crate::buffer::Buffer;

#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    Panels { transposed: bool },
    ViewSlots { shape: [usize; 2] },
}

struct Entry {
    /// A write to storage moves it to a new address while this exists, so an entry never goes stale.
    source: Weak<Bytes>,
    key: (Packing, bool, usize),
    buffer: Rc<Buffer>,
}

thread_local! {
    static ENTRIES: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

/// What `lay_out` gives, unless this thread has run it for the same weights.
pub fn prepared(
    weights: &Matrix,
    packing: Packing,
    paired: bool,
    lay_out: impl FnOnce() -> Buffer,
) -> Rc<Buffer> {
    let source = Arc::downgrade(weights.storage());
    let key = (packing, paired, weights.columns());
    ENTRIES.with_borrow_mut(|entries| {
        if let Some(entry) = entries.iter().find(|entry| entry.source.ptr_eq(&source) && entry.key == key) {
            return entry.buffer.clone();
        }
        entries.retain(|entry| entry.source.strong_count() > 0);
        let buffer = Rc::new(lay_out());
        entries.push(Entry { source, key, buffer: buffer.clone() });
        buffer
    })
}

#[test]
fn weights_are_laid_out_again_only_after_a_change() {
    let mut weights = Matrix::zeros(2, 2);
    let mut calls = 0;
    let mut first_value = |weights: &Matrix| {
        let lay_out = || {
            calls += 1;
            let mut buffer = Buffer::stale(1);
            buffer[0] = weights.values()[0];
            buffer
        };
        prepared(weights, Packing::Panels { transposed: false }, false, lay_out)[0]
    };
    assert_eq!([first_value(&weights), first_value(&weights.clone())], [0.0, 0.0]);
    weights.values_mut()[0] = 5.0;
    assert_eq!(first_value(&weights), 5.0);
    assert_eq!(calls, 2);
}
