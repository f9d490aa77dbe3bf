//! The one component that a WASM instance holds, between calls.

use std::any::Any;
use std::cell::RefCell;

use crate::bindings::types::Problem;
use crate::error::Result;
use crate::frame::Frame;

thread_local! {
    static INSTANCE: RefCell<Option<(Box<dyn Any>, Frame)>> = const { RefCell::new(None) };
}

/// Keeps an opened component for the calls that follow.
pub(crate) fn open<C: 'static>(
    frame: Result<Frame>,
    open: impl FnOnce(&mut Frame) -> Result<C>,
) -> Result<(), Problem> {
    let mut frame = frame.map_err(|error| *error.0)?;
    let component = open(&mut frame).map_err(|error| *error.0)?;
    INSTANCE.set(Some((Box::new(component), frame)));
    Ok(())
}

pub(crate) fn call<C: 'static, T>(call: impl FnOnce(&mut C, &mut Frame) -> Result<T>) -> Result<T, Problem> {
    INSTANCE.with_borrow_mut(|instance| {
        let (component, frame) = instance.as_mut().expect("the host opens an instance first");
        call(component.downcast_mut().expect("a component exports one world"), frame).map_err(|error| *error.0)
    })
}
