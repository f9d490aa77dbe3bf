//! Tuples and barriers as frames, and the checks on all that comes for this worker's executors.
//!
//! A frame has four `u32`s: the receiver's component, its executor, the inlet, and the task's slot
//! or [`BARRIER`]. Then comes the batch as a checkpoint has it, or the barrier as JSON.

use std::collections::HashMap;
use std::io;

use gale_spec::{ComponentId, Kind};

use super::frame::{self, malformed};
use crate::batch::Batch;
use crate::mailbox::{Address, Message};
use crate::placement::ExecutorId;

/// Far above what one call can emit.
pub(super) const MAX_FRAME_BYTES: usize = 1 << 30;
const BARRIER: usize = u32::MAX as usize;

pub(super) fn push(out: &mut Vec<u8>, (to, message): &(ExecutorId, Message)) -> io::Result<()> {
    frame::push(out, MAX_FRAME_BYTES, |out| {
        let mut head = |inlet: usize, slot: usize| {
            out.extend(
                [to.component.0, to.index, inlet, slot].map(|number| (number as u32).to_le_bytes()).as_flattened(),
            );
        };
        match message {
            Message::Tuples { inlet, slot, batch } => {
                head(*inlet, *slot);
                batch.encode(out);
            }
            Message::Barrier { inlet, barrier } => {
                head(*inlet, BARRIER);
                serde_json::to_writer(out, barrier)?;
            }
            _ => unreachable!("only tuples and barriers flow along a link"),
        }
        Ok(())
    })
}

/// What one of this worker's executors can be sent.
pub(crate) struct Receiver {
    pub address: Address,
    pub slots: usize,
    pub links: usize,
    /// The input that each inlet carries, and the kinds of each input.
    pub inlets: Vec<usize>,
    pub inputs: Vec<Vec<Kind>>,
}

#[derive(Default)]
pub(crate) struct Receivers(HashMap<(ComponentId, usize), Receiver>);

impl Receivers {
    pub fn add(&mut self, id: ExecutorId, receiver: Receiver) {
        self.0.insert((id.component, id.index), receiver);
    }

    pub(super) fn give_credit(&self, to: ExecutorId, link: usize, bytes: i64) -> io::Result<()> {
        let receiver = self.0.get(&(to.component, to.index)).filter(|receiver| link < receiver.links);
        receiver.ok_or_else(|| malformed("its credit is for no link"))?.address.send(Message::Credit { link, bytes });
        Ok(())
    }

    pub(super) fn deliver(&self, frame: &[u8]) -> io::Result<()> {
        let (receiver, message) = self.decode(frame).ok_or_else(|| malformed("it does not fit the topology"))?;
        receiver.address.send(message);
        Ok(())
    }

    fn decode(&self, mut frame: &[u8]) -> Option<(&Receiver, Message)> {
        let mut number = || Some(u32::from_le_bytes(frame.split_off(..4)?.try_into().ok()?) as usize);
        let (component, executor, inlet, slot) = (number()?, number()?, number()?, number()?);
        let receiver = self.0.get(&(ComponentId(component), executor))?;
        let kinds = &receiver.inputs[*receiver.inlets.get(inlet)?];
        if slot == BARRIER {
            return Some((receiver, Message::Barrier { inlet, barrier: serde_json::from_slice(frame).ok()? }));
        }
        let batch = Batch::decode(&mut frame, kinds).filter(|batch| batch.rows() > 0)?;
        (slot < receiver.slots && frame.is_empty()).then_some((receiver, Message::Tuples { inlet, slot, batch }))
    }
}
