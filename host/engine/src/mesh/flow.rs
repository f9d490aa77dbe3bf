//! Tuples, watermarks and barriers as frames, and the checks on all that comes for this worker's executors.
//!
//! A frame has four `u32`s: the receiver's component, its executor, the inlet, and the task's slot
//! or [`BARRIER`] or [`WATERMARKS`]. Then comes the batch as a checkpoint has it, or else JSON.

use std::collections::HashMap;
use std::io;

use gale_spec::{ComponentId, Kind};

use super::frame::{self, malformed};
use crate::batch::Batch;
use crate::mailbox::{Address, Message};
use crate::placement::ExecutorId;
use crate::time::{SplitId, Watermarks};

/// Far above what one call can emit.
pub(super) const MAX_FRAME_BYTES: usize = 1 << 30;
const BARRIER: usize = u32::MAX as usize;
const WATERMARKS: usize = BARRIER - 1;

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
            Message::Watermarks { inlet, watermarks } => {
                head(*inlet, WATERMARKS);
                serde_json::to_writer(out, watermarks)?;
            }
            _ => unreachable!("only tuples, watermarks and barriers flow along a link"),
        }
        Ok(())
    })
}

/// What one of this worker's executors can be sent.
pub(crate) struct Receiver {
    pub address: Address,
    pub slots: usize,
    pub links: usize,
    /// How many the plan has.
    pub watermarks: usize,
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

    pub(super) fn give_time(&self, to: ExecutorId, watermark: usize, split: SplitId, time: i64) -> io::Result<()> {
        let receiver = self.0.get(&(to.component, to.index)).filter(|receiver| watermark < receiver.watermarks);
        let message = Message::Parsed { watermark, split, time };
        receiver.ok_or_else(|| malformed("its time is for no watermark"))?.address.send(message);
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
        } else if slot == WATERMARKS {
            let watermarks: Watermarks = serde_json::from_slice(frame).ok()?;
            return (watermarks.len() == receiver.watermarks)
                .then_some((receiver, Message::Watermarks { inlet, watermarks }));
        }
        let batch = Batch::decode(&mut frame, kinds).filter(|batch| batch.rows() > 0)?;
        (slot < receiver.slots && frame.is_empty()).then_some((receiver, Message::Tuples { inlet, slot, batch }))
    }
}
