//! Makes this worker's executors, and links each to those that it reads and those that read it.
//! Every worker numbers the links alike, so that none needs to ask another.

use std::sync::Arc;

use gale_spec::{ComponentId, Field, Plan, Role};

use crate::bolt::Inlet;
use crate::executor::{Executor, Reporter, tasks_of};
use crate::grouping::Router;
use crate::lease::Lease;
use crate::mailbox::Address;
use crate::mesh::{Post, Receiver, Receivers};
use crate::placement::{ExecutorId, Placement};

pub(crate) struct Linked {
    pub base: Executor,
    pub inlets: Vec<Inlet>,
}

/// For each component, those of its executors that run here.
pub(crate) fn link(
    plan: &Arc<Plan>,
    placement: &Placement,
    post: &Post,
    reporter: &Reporter,
    lease: &Lease,
) -> Vec<Vec<Linked>> {
    let (mut linked, mut addresses): (Vec<Vec<Linked>>, Vec<Vec<Address>>) = Default::default();
    for (component, seats) in placement.seats.iter().enumerate() {
        let mut local = Vec::new();
        let address = |id| {
            post.address_of(id, placement).unwrap_or_else(|| {
                let base = Executor::new(plan.clone(), id, reporter.clone(), lease.clone());
                let address = base.mailbox.address.clone();
                local.push(Linked { base, inlets: Vec::new() });
                address
            })
        };
        let ids = (0..seats.len()).map(|index| ExecutorId { component: ComponentId(component), index });
        addresses.push(ids.map(address).collect());
        linked.push(local);
    }

    let spouts = plan.components.iter().zip(&addresses).filter(|(component, _)| component.role == Role::Spout);
    let readers: Arc<[Address]> = spouts.flat_map(|(_, addresses)| addresses.iter().cloned()).collect();
    linked.iter_mut().flatten().for_each(|linked| linked.base.stamper.readers = readers.clone());

    let mut links_so_far = vec![0; plan.components.len()];
    for (reader, component) in plan.components.iter().enumerate() {
        let local_tasks: Vec<usize> =
            (0..component.tasks).filter(|task| placement.has_task(ComponentId(reader), *task)).collect();
        let mut first_inlet = 0;
        for (index, input) in component.inputs.iter().enumerate() {
            let (from, first_link) = (input.from.0, links_so_far[input.from.0]);
            for Linked { base, inlets } in &mut linked[reader] {
                let link = first_link + base.index;
                inlets.extend(addresses[from].iter().map(|sender| Inlet {
                    input: index,
                    sender: sender.clone(),
                    link,
                }));
            }
            for Linked { base, .. } in &mut linked[from] {
                let router = |sender| Router::new(&input.grouping, sender, component.tasks, &local_tasks);
                let routers = tasks_of(&plan[input.from], base.index).map(router).collect();
                base.outbox.add_route(input, routers, &addresses[reader], first_inlet + base.index);
            }
            links_so_far[from] += component.executors;
            first_inlet += addresses[from].len();
        }
    }
    linked
}

/// What other workers may send to these executors.
pub(crate) fn receivers(linked: &[Vec<Linked>]) -> Receivers {
    let mut receivers = Receivers::default();
    for Linked { base, inlets } in linked.iter().flatten() {
        let component = base.component();
        let kinds = |input: &gale_spec::Input| Field::kinds(&base.plan[input.from].streams[input.stream].fields);
        let receiver = Receiver {
            address: base.mailbox.address.clone(),
            slots: tasks_of(component, base.index).count(),
            links: base.outbox.link_count(),
            watermarks: base.plan.watermarks(),
            inlets: inlets.iter().map(|inlet| inlet.input).collect(),
            inputs: component.inputs.iter().map(kinds).collect(),
        };
        receivers.add(ExecutorId { component: base.id, index: base.index }, receiver);
    }
    receivers
}
