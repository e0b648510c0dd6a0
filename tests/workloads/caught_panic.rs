//! A panic leaves handle(), and is caught. Then handle() is called 20 times from a deeper frame.
use std::hint::black_box;
use std::mem::MaybeUninit;
use std::panic;

#[inline(never)]
#[no_mangle]
pub fn handle(fails: bool) -> u64 {
    if fails {
        panic!("the request failed");
    }
    black_box(1)
}

#[inline(never)]
fn serve<const FRAME_BYTES: usize>(fails: bool, calls: usize) {
    let frame = MaybeUninit::<[u8; FRAME_BYTES]>::uninit();
    black_box(&frame);
    for _ in 0..black_box(calls) {
        black_box(handle(black_box(fails)));
    }
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    assert!(panic::catch_unwind(|| serve::<2048>(true, 1)).is_err());
    serve::<8192>(false, 20);
}
