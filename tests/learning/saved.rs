//! Saved plans.

use std::fs;
use std::path::Path;

use tensormem::{ErrorKind, Place, Pool, SystemAllocator};

use crate::program::*;

/// A few blocks, one of which lives on into the next step.
fn tiny() -> Step {
    let alloc = |id, size| Op::Alloc { id, size: size * MIB, stream: 0 };
    vec![Op::Free(2), alloc(0, 8), alloc(1, 4), Op::Free(0), alloc(2, 6), Op::Free(1)]
}

fn save(steps: &[&Step], path: &Path) {
    let mut player = Player::learning(dry(None));
    steps.iter().for_each(|step| _ = player.play(step));
    player.pool.learning().save_plan(path).unwrap();
}

/// Has the checksum agree with the rest, as the format describes it.
fn seal(bytes: &mut [u8]) {
    let (body, sum) = bytes.split_last_chunk_mut::<8>().unwrap();
    let fnv = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    *sum = body.iter().fold(0xcbf2_9ce4_8422_2325, fnv).to_le_bytes();
}

#[test]
fn the_first_step_is_planned_already() {
    let (file, steps) = (tempfile::NamedTempFile::new().unwrap(), varying());
    save(&[&steps[0], &steps[1], &steps[2]], file.path());
    let mut player = Player::new(dry(None));
    player.pool.learning().load_plan(file.path()).unwrap();
    let played: Vec<_> = steps.iter().map(|step| player.play(step)).collect();
    assert!(played[0].share > 0.99, "{}", played[0].share);
    assert!(played[1..].iter().all(|step| step.share == 1.0));
    let stats = player.pool.stats();
    assert!(stats.peak_reserved as f64 <= stats.peak_in_use as f64 * 1.005, "{stats:?}");
    assert_eq!(player.stats().plans, 0);
}

#[test]
fn a_file_of_version_1_loads() {
    let mut player = Player::new(dry(None));
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/0.1/learned.plan");
    player.pool.learning().load_plan(path).unwrap();
    assert_eq!([player.play(&tiny()).share, player.play(&tiny()).share], [1.0; 2]);
}

#[test]
fn a_missing_file_is_told_from_a_damaged_one() {
    let missing = tempfile::tempdir().unwrap().path().join("plan");
    assert_eq!(dry(None).learning().load_plan(missing).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn there_is_nothing_to_save_before_the_first_plan() {
    let folder = tempfile::tempdir().unwrap();
    let refused = Player::learning(dry(None)).pool.learning().save_plan(folder.path().join("plan"));
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidState);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn foreign_files_are_named_for_what_they_are() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let refusal =
        |pool: &Pool, path: &Path| pool.learning().load_plan(path).unwrap_err().to_string();
    assert!(refusal(&dry(None), Path::new("/")).starts_with("/: cannot read"));
    assert!(refusal(&dry(None), Path::new("/dev/zero")).contains("not a plan"));

    save(&[&tiny(); 3], file.path());
    let host = SystemAllocator::new(Place::Cpu(None), &Default::default()).unwrap();
    assert!(
        refusal(&Pool::new(host, &Default::default()).unwrap(), file.path())
            .contains("rounds to 256 bytes, not 64")
    );
    let mut bytes = fs::read(&file).unwrap();
    bytes[16] = 2;
    fs::write(&file, bytes).unwrap();
    assert!(refusal(&dry(None), file.path()).contains("format version 2"));
}

#[test]
fn damage_is_refused_and_forgery_is_harmless() {
    let file = tempfile::NamedTempFile::new().unwrap();
    save(&[&tiny(); 3], file.path());
    let (whole, mut accepted) = (fs::read(&file).unwrap(), 0);
    let load = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        let pool = dry(Some(64 * MIB));
        let loaded = pool.learning().load_plan(file.path());
        loaded.map(|()| Player::new(pool)).map_err(|refusal| refusal.kind())
    };
    for at in 0..whole.len() {
        assert_eq!(load(&whole[..at]).err(), Some(ErrorKind::InvalidData), "cut at {at}");
        for flipped in [1, 0x20, 0xff] {
            let mut bytes = whole.clone();
            bytes[at] ^= flipped;
            assert_eq!(load(&bytes).err(), Some(ErrorKind::InvalidData), "byte {at}");
            seal(&mut bytes);
            if let Ok(mut player) = load(&bytes) {
                (0..3).for_each(|_| _ = player.play(&tiny()));
                player.finish();
                accepted += 1;
            }
        }
    }
    assert!((30..whole.len() * 2).contains(&accepted), "{accepted}");
}
