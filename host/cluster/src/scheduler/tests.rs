use std::time::Instant;

use proptest::prelude::*;

use super::*;

/// Each component reads the one before.
fn chain(workers: usize, sizes: &[usize]) -> Shape {
    let outline = |(id, executors): (usize, &usize)| Outline {
        name: format!("c{id}"),
        span: None,
        role: if id == 0 { Role::Spout } else { Role::Bolt },
        digest: None,
        executors: *executors,
        tasks: *executors,
        hosts: Hosts::Any,
        stays_together: false,
        can_rescale: true,
        cannot_replay: false,
        output: None,
        state: Vec::new(),
        keys: BTreeMap::new(),
        inputs: id.checked_sub(1).into_iter().collect(),
    };
    Shape { workers, epoch: String::new(), components: sizes.iter().enumerate().map(outline).collect() }
}

fn hosts(slots_and_taken: &[(usize, usize)]) -> Vec<Host> {
    let host =
        |(id, (slots, taken)): (usize, &(usize, usize))| Host { name: format!("h{id}"), slots: *slots, taken: *taken };
    slots_and_taken.iter().enumerate().map(host).collect()
}

fn after(earlier: Option<&Schedule>, shape: &Shape, hosts: &[Host], lost: &[String]) -> Schedule {
    let (previous, members) =
        earlier.map(|earlier| (earlier.layout.clone(), earlier.members.clone())).unwrap_or_default();
    schedule(
        shape,
        &Situation { hosts: hosts.to_vec(), previous, lost: lost.to_vec(), members, respreads: false },
        || crate::config::token(8),
    )
}

fn supervisors(schedule: &Schedule) -> Vec<&str> {
    schedule.layout.workers.iter().map(|slot| slot.supervisor.as_str()).collect()
}

/// The id of each executor's worker.
fn seats(Schedule { layout, .. }: &Schedule) -> Vec<&str> {
    layout
        .places
        .values()
        .flat_map(|places| &places.workers)
        .map(|worker| layout.workers[*worker].id.as_str())
        .collect()
}

fn moved(before: &Schedule, after: &Schedule) -> usize {
    seats(before).iter().zip(seats(after)).filter(|(old, new)| *old != new).count()
}

#[test]
fn workers_go_to_the_least_loaded_supervisors_and_neighbours_stay_together() {
    let placed = after(None, &chain(2, &[1, 1, 1, 1]), &hosts(&[(4, 3), (4, 1), (8, 1), (2, 1)]), &[]);
    assert_eq!(supervisors(&placed), ["h2", "h1"]);
    assert_eq!(placed.layout.places.values().map(|places| places.workers[0]).collect::<Vec<_>>(), [0, 0, 1, 1]);
}

#[test]
fn workers_move_to_a_new_supervisor_only_when_that_is_asked_for() {
    let (shape, all) = (chain(4, &[4, 4]), hosts(&[(4, 0); 3]));
    let first = after(None, &shape, &all[..1], &[]);
    assert_eq!(after(Some(&first), &shape, &all, &[]).layout, first.layout);
    let situation = Situation { hosts: all, previous: first.layout.clone(), respreads: true, ..Situation::default() };
    let spread = schedule(&shape, &situation, || crate::config::token(8));
    assert_eq!((supervisors(&spread), moved(&first, &spread)), (vec!["h0", "h0", "h1", "h2"], 4));
}

#[test]
fn a_bolt_on_each_host_waits_for_one_that_is_away_and_a_spout_does_not() {
    for (each, runs_on) in [(0, true), (1, false)] {
        let (mut shape, all) = (chain(1, &[1, 1]), hosts(&[(1, 0); 3]));
        shape.components[each].hosts = Hosts::Each;
        let first = after(None, &shape, &all, &[]);
        assert_eq!(first.layout.places[&format!("c{each}")].hosts, ["h0", "h1", "h2"]);
        let second = after(Some(&first), &shape, &all[..2], &[first.layout.workers[2].id.clone()]);
        assert_eq!(
            (second.layout.places.is_empty(), second.notes.len(), &second.members),
            (!runs_on, 1, &first.members)
        );
    }
}

#[test]
fn ten_thousand_tasks_are_spread_evenly_over_a_thousand_hosts() {
    let (shape, hosts, started) = (chain(1000, &[500; 20]), hosts(&[(4, 0); 1000]), Instant::now());
    let placed = after(None, &shape, &hosts, &[]);
    println!("10,000 tasks on 1,000 hosts in {:.1?}", started.elapsed());
    let mut loads: HashMap<&str, usize> = HashMap::new();
    seats(&placed).into_iter().for_each(|id| *loads.entry(id).or_default() += 1);
    assert!(loads.len() == 1000 && loads.values().all(|load| *load == 10));
    assert_eq!(supervisors(&placed).into_iter().collect::<std::collections::HashSet<_>>().len(), 1000);
    assert!(crate::records::encode(&placed.layout).len() < 200_000, "it fits in a znode");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn it_keeps_to_slots_and_hosts_and_changes_nothing_of_its_own_result(
        components in prop::collection::vec((1..6_usize, 0..8_usize, any::<bool>()), 1..6),
        workers in prop::collection::vec(1..7_usize, 2),
        room in prop::collection::vec((1..4_usize, 0..3_usize), 1..5),
    ) {
        let (mut shape, hosts) = (chain(0, &components.iter().map(|(size, ..)| *size).collect::<Vec<_>>()), hosts(&room));
        for (component, (_, host, stays_together)) in shape.components.iter_mut().zip(&components) {
            component.stays_together = *stays_together;
            component.hosts = match host { 0..3 => Hosts::Only(vec![format!("h{host}"), "h3".to_owned()]), 3 => Hosts::Each, _ => Hosts::Any };
        }
        let mut last = None;
        for wanted in workers {
            shape.workers = wanted;
            let placed = after(last.as_ref(), &shape, &hosts, &[]);
            let Layout { workers, places } = &placed.layout;
            prop_assert!(hosts.iter().all(|host| workers.iter().filter(|slot| slot.supervisor == host.name).count() <= host.slots.saturating_sub(host.taken)));
            prop_assert!(!places.is_empty() || !placed.notes.is_empty());
            for (component, places) in shape.components.iter().filter_map(|component| Some((component, places.get(&component.name)?))) {
                let on: Vec<&String> = places.workers.iter().map(|worker| &workers[*worker].supervisor).collect();
                match component.hosts {
                    Hosts::Each => prop_assert!(on.into_iter().eq(&places.hosts)),
                    _ => prop_assert!(on.len() == component.executors && on.iter().all(|host| component.hosts.admits(host))),
                }
                prop_assert!(component.hosts == Hosts::Each || !component.stays_together || places.workers.iter().all(|worker| *worker == places.workers[0]));
            }
            prop_assert_eq!(&after(Some(&placed), &shape, &hosts, &[]).layout, &placed.layout);
            last = Some(placed);
        }
    }

    #[test]
    fn few_executors_move(sizes in prop::collection::vec(1..9_usize, 1..6), workers in 1..6_usize, victim: prop::sample::Index) {
        let (shape, hosts, total) = (chain(workers, &sizes), hosts(&[(2, 0); 4]), sizes.iter().sum::<usize>());
        let first = after(None, &shape, &hosts, &[]);
        prop_assert!(first.layout.workers.iter().all(|slot| seats(&first).contains(&slot.id.as_str())));
        let lost = &victim.get(&first.layout.workers).id;
        let replaced = after(Some(&first), &shape, &hosts, std::slice::from_ref(lost));
        prop_assert_eq!(moved(&first, &replaced), seats(&first).iter().filter(|id| *id == lost).count());

        let grown = after(Some(&first), &chain(workers + 1, &sizes), &hosts, &[]);
        prop_assert!(grown.layout.workers.iter().all(|slot| seats(&grown).contains(&slot.id.as_str())));
        prop_assert!(moved(&first, &grown) <= total.div_ceil(workers + 1) + sizes.len(), "{} of {total}", moved(&first, &grown));
        let shrunk = after(Some(&grown), &shape, &hosts, &[]);
        prop_assert!(seats(&grown).iter().zip(seats(&shrunk)).all(|(old, new)| *old == new || !seats(&shrunk).contains(old)));
    }
}
