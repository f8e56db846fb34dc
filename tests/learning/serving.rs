//! What a plan serves, and what it saves.

use tensormem::{MemoryKind, Place, Pool, SystemAllocator, SystemOptions};

use crate::program::*;

/// A player that has seen the first step and three more, and the step that repeats.
fn trained(pool: Pool) -> (Player, Step) {
    let (mut player, (first, step)) = (Player::learning(pool), repeating());
    for step in [&first, &step, &step, &step] {
        player.play(step);
    }
    (player, step)
}

fn host(memory: MemoryKind) -> Pool {
    let mut options = SystemOptions::default();
    options.memory = Some(memory);
    Pool::new(SystemAllocator::new(Place::Cpu(None), &options).unwrap(), &Default::default())
        .unwrap()
}

#[test]
fn a_repeating_step_is_served_whole_from_less_memory() {
    let (mut player, step) = trained(host(MemoryKind::Virtual));
    let played = player.play(&step);
    assert_eq!((played.share, played.system_calls), (1.0, 0));
    let (stats, learned) = (player.pool.stats(), player.stats());
    assert!(stats.reserved as f64 <= stats.peak_in_use as f64 * 1.02, "{stats:?}");
    assert_eq!(learned.saved_bytes, stats.peak_reserved - stats.reserved);
    assert!(learned.saved_bytes > 0 && learned.plans == 1, "{learned:?}");
    player.finish();
}

#[test]
fn smaller_sizes_fit_the_plan_of_the_largest() {
    let (mut player, steps) = (Player::learning(dry(None)), varying());
    let played: Vec<_> = steps.iter().map(|step| player.play(step)).collect();
    assert!(played[2..].iter().all(|step| step.share == 1.0));
    let stats = player.pool.stats();
    assert!(stats.peak_reserved as f64 <= stats.peak_in_use as f64 * 1.005, "{stats:?}");
    assert_eq!(player.stats().plans, 1);
}

#[test]
fn larger_sizes_widen_the_plan() {
    let (mut player, step) = trained(dry(None));
    let larger = scaled(&step, 1.5, 0);
    assert!(player.play(&larger).share < 0.5);
    for step in [&larger, &step, &larger] {
        let played = player.play(step);
        assert_eq!((played.share, played.system_calls), (1.0, 0));
    }
}

#[test]
fn the_sequence_is_found_again_after_an_extra_or_a_missing_allocation() {
    for at in [0, 7, 436, 654] {
        let (mut player, step) = trained(dry(None));
        let mut extra = step.clone();
        extra.splice(
            at..at,
            [Op::Alloc { id: u64::MAX, size: 12_345, stream: 0 }, Op::Free(u64::MAX)],
        );
        let share = player.play(&extra).share;
        assert!(share > 0.98, "an extra one at {at}: {share}");
        let mut missing = step.clone();
        missing
            .remove(at + step[at..].iter().position(|op| matches!(op, Op::Alloc { .. })).unwrap());
        let share = player.play(&missing).share;
        assert!(share > 0.85, "a missing one at {at}: {share}");
    }
}

#[test]
fn training_and_evaluation_each_keep_their_plan() {
    let (mut player, train) = trained(dry(None));
    let evaluate: Step = (0..40)
        .flat_map(|id| {
            [
                Op::Alloc { id: 1 << 40 | id, size: (id as usize % 7 + 3) * MIB, stream: 0 },
                Op::Free((1 << 40 | id) - 1),
            ]
        })
        .chain([Op::Free(1 << 40 | 39)])
        .collect();
    player.play(&evaluate);
    for step in [&evaluate, &train, &evaluate, &train, &train] {
        let played = player.play(step);
        assert!(played.share > 0.99 && played.system_calls == 0, "{}", played.share);
    }
    assert_eq!(player.stats().plans, 2);
}

#[test]
fn a_block_that_lives_into_the_next_step_shares_its_memory_with_that_step() {
    let alloc = |id, size| Op::Alloc { id, size: size * MIB, stream: 0 };
    // Gradients are dropped when the next step begins, and made when its activations are gone.
    let step = [Op::Free(1), alloc(0, 100), Op::Free(0), alloc(2, 10), alloc(1, 90), Op::Free(2)];
    let mut player = Player::learning(dry(None));
    let played: Vec<_> = (0..6).map(|_| player.play(&step)).collect();
    assert_eq!((played[5].share, played[5].system_calls), (1.0, 0));
    assert_eq!(player.pool.stats().reserved, 100 * MIB as u64);
}

#[test]
fn gradients_are_planned_though_the_step_before_had_other_positions() {
    let alloc = |id, size| Op::Alloc { id, size: size * MIB, stream: 0 };
    let step = [Op::Free(1), alloc(0, 100), Op::Free(0), alloc(2, 10), alloc(1, 90), Op::Free(2)];
    let first = [&[alloc(3, 90), alloc(4, 20)][..], &step].concat();
    let other = [Op::Free(1), alloc(0, 300), Op::Free(0)];
    // After a step that leaves no gradients, it takes one more to see them die.
    let cases = [(&[&first[..], &step][..], 1, 210), (&[&first, &other, &step, &step], 3, 300)];
    for (steps, plans, mib) in cases {
        let mut player = Player::learning(dry(None));
        steps.iter().for_each(|step| _ = player.play(step));
        let played = [(); 2].map(|()| player.play(&step));
        assert_eq!((played[0].share, played[1].system_calls), (1.0, 0));
        assert_eq!((player.stats().plans, player.pool.stats().reserved), (plans, mib * MIB as u64));
    }
}

#[test]
fn a_plan_that_serves_most_of_each_step_is_kept() {
    let (mut player, step) = trained(dry(None));
    for round in 0..30 {
        let mut noisy = step.clone();
        let noise = Op::Alloc { id: u64::MAX, size: 20 * MIB + round * 4096, stream: 0 };
        noisy.splice(20 * round..20 * round, [noise, Op::Free(u64::MAX)]);
        let share = player.play(&noisy).share;
        assert!(share > 0.5 && player.stats().arena > 0, "{round}: {share}");
    }
}

#[test]
fn a_block_that_stays_in_the_arena_is_planned_around() {
    let (mut player, step) = trained(dry(None));
    let size = |op: &&Op| if let Op::Alloc { size, .. } = **op { size } else { 0 };
    let Some(&Op::Alloc { id: largest, .. }) = step.iter().max_by_key(size) else { panic!() };
    let mut leaking = scaled(&step, 1.0, 1 << 40);
    leaking.retain(|op| !matches!(op, Op::Free(id) if *id == largest + (1 << 40)));
    let shares: Vec<_> = [&leaking, &step, &step, &step].map(|step| player.play(step).share).into();
    assert_eq!(shares[3], 1.0, "{shares:?}");
    player.finish();
}

#[test]
fn steps_that_never_repeat_are_seldom_planned() {
    let mut player = Player::learning(dry(None));
    for round in 0..200u64 {
        let ids = || 0..round + 2;
        let allocs = ids().map(|id| Op::Alloc {
            id,
            size: (2 + (id * round % 13) as usize) * MIB,
            stream: 0,
        });
        player.play(&allocs.chain(ids().map(Op::Free)).collect::<Step>());
    }
    assert!(player.stats().plans < 20, "{:?}", player.stats());
}

#[test]
fn a_pool_of_whole_regions_plans_when_they_make_room() {
    let (mut player, step) = (Player::learning(host(MemoryKind::Plain)), repeating().1);
    let shares: Vec<_> = (0..4).map(|_| player.play(&step).share).collect();
    assert_eq!(shares[3], 1.0);
    assert!(player.stats().saved_bytes > 0);
    player.finish();
}

#[test]
fn a_pool_whose_only_chunk_is_in_use_does_without_a_plan() {
    let system = SystemAllocator::new(Place::Cpu(None), &Default::default()).unwrap();
    let (player, _) = trained(Pool::buddy(system, 64, 512 * MIB, &Default::default()).unwrap());
    assert_eq!((player.stats().plans, player.pool.stats().peak_reserved), (0, 512 * MIB as u64));
}

#[test]
fn a_release_and_a_stop_leave_the_pool_whole() {
    let (mut player, step) = trained(dry(None));
    assert!(player.pool.release().unwrap() as u64 >= player.stats().arena);
    assert_eq!(player.play(&step).share, 1.0);
    player.pool.learning().stop();
    player.play(&step);
    assert_eq!(player.stats(), Default::default());
    player.finish();
}

#[test]
fn a_plan_that_passes_the_limit_is_backed_only_in_part() {
    let alloc = |id, size| Op::Alloc { id, size: size * MIB, stream: 0 };
    let mut player = Player::learning(dry(None));
    (0..3).for_each(|_| _ = player.play(&[alloc(0, 100), Op::Free(0)]));
    player.pool.release().unwrap();
    player.pool.set_limit(Some(90 * MIB));
    player.play(&[alloc(0, 10), alloc(1, 10), Op::Free(0), Op::Free(1)]);
    assert_eq!((player.stats().plans, player.pool.stats().reserved), (2, 90 * MIB as u64));
}
