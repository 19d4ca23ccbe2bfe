//! Storage for matrices, aligned to cache lines and reused.
//!
//! Each minibatch needs the same large buffers as the last. An allocator would clear them or hand them back
//! to the system; here each returns to the thread that made it, which takes the latest, and warmest, first.

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, Weak};
use std::thread::LocalKey;

use burn_std::{AccessError, AccessPolicy, AllocationController, AllocationProperty, Bytes};

/// The floats in a cache line.
const LINE: usize = 16;
/// Sizes are powers of two. Larger buffers than these are not kept.
const SIZES: usize = 25;

type Pool = Mutex<[Vec<Vec<f32>>; SIZES]>;

thread_local! {
    static OWN: Arc<Pool> = Arc::default();
    /// Writing where another core has read is slow, so such buffers are kept apart.
    static SHARED: Arc<Pool> = Arc::default();
}

pub struct Buffer {
    storage: Vec<f32>,
    start: usize,
    length: usize,
    home: Weak<Pool>,
}

fn size_class(length: usize) -> usize {
    length.next_power_of_two().ilog2() as usize
}

impl Buffer {
    /// Holds whatever its last user left, so all of it must be written before it is read.
    pub fn stale(length: usize) -> Self {
        Self::from_pool(&OWN, length)
    }

    /// [`Buffer::stale`], for what other threads will read: weights and their gradients.
    pub fn stale_to_share(length: usize) -> Self {
        Self::from_pool(&SHARED, length)
    }

    fn from_pool(pool: &'static LocalKey<Arc<Pool>>, length: usize) -> Self {
        pool.with(|pool| {
            let class = size_class(length);
            let kept = pool.lock().expect("nothing panics in a pool").get_mut(class).map(Vec::pop);
            let room = if kept.is_some() { 1 << class } else { length };
            let mut storage = kept.flatten().unwrap_or_else(|| vec![0.0; room + LINE]);
            if cfg!(test) {
                storage.fill(f32::NAN);
            }
            let start = storage.as_ptr().align_offset(LINE * size_of::<f32>()) % LINE;
            Self { storage, start, length, home: Arc::downgrade(pool) }
        })
    }

    pub fn zeros(length: usize) -> Self {
        let mut buffer = Self::stale(length);
        buffer.fill(0.0);
        buffer
    }

    pub fn into_bytes(self) -> Bytes {
        let length = size_of_val(&*self);
        // SAFETY: all of those bytes are initialised floats.
        unsafe { Bytes::from_controller(Box::new(self), length) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = self.home.upgrade()
            && let Ok(mut pool) = pool.lock()
            && let Some(kept) = pool.get_mut(size_class(self.length))
        {
            kept.push(std::mem::take(&mut self.storage));
        }
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.storage[self.start..][..self.length]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..][..self.length]
    }
}

/// Lets a buffer be the storage of one of burn's tensors.
impl AllocationController for Buffer {
    fn alloc_align(&self) -> usize {
        align_of::<u128>()
    }

    fn property(&self) -> AllocationProperty {
        AllocationProperty::Native
    }

    unsafe fn memory_mut(&mut self, _: AccessPolicy) -> Result<&mut [MaybeUninit<u8>], AccessError> {
        // SAFETY: any bytes are floats, and the caller promises to write only initialised ones.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.as_mut_ptr().cast(), size_of_val(&**self)) })
    }

    fn memory(&self, _: AccessPolicy) -> Result<&[MaybeUninit<u8>], AccessError> {
        // SAFETY: these are the floats' own bytes.
        Ok(unsafe { std::slice::from_raw_parts(self.as_ptr().cast(), size_of_val(&**self)) })
    }

    fn duplicate(&self) -> Option<Box<dyn AllocationController>> {
        let mut copy = Self::stale(self.length);
        copy.copy_from_slice(self);
        Some(Box::new(copy))
    }
}

#[test]
fn a_buffer_is_aligned_and_returns_to_the_thread_that_made_it() {
    let buffer = Buffer::stale(1000);
    let address = buffer.as_ptr();
    assert_eq!(address.addr() % 64, 0);
    std::thread::spawn(move || drop(buffer)).join().unwrap();
    let first = Buffer::stale(900);
    let second = Buffer::stale(900);
    assert!(first.as_ptr() == address && second.as_ptr() != address);
}
