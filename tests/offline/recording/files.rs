//! What a recording's files hold, how large they get, and what becomes of them on a disk that fails.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};
use wasched_cluster::{Key, kind};
use wasched_driver::Event;
use wasched_engine::Profile;
use wasched_recording::{Cursor, Recording};

use super::live::{Live, record, record_with};
use super::{assert_reproduced, try_replay};
use crate::engine::{DEFAULT_PROFILE, puppet, sized, tenant};
use crate::scene::{NAMESPACE, annotated, node};
use crate::support::{Files, assert_contains};

fn files_in(directory: &Path, suffix: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(directory).into_iter().flatten().map(|file| file.unwrap().path()).collect();
    paths.retain(|path| path.to_str().unwrap().ends_with(suffix));
    paths.sort();
    paths
}

fn size_of(directory: &Path) -> u64 {
    files_in(directory, "").iter().filter_map(|path| Some(path.metadata().ok()?.len())).sum()
}

/// With one small plugin, so that it is the segments that fill a recording.
fn small_profile() -> Vec<Profile> {
    let mut profile = Profile::empty("default-scheduler");
    profile
        .predicates
        .extend(DEFAULT_PROFILE[0].predicates.iter().find(|policy| policy.name == "NodeResourcesFit").cloned());
    vec![profile]
}

/// A pod with an annotation that does not compress.
fn noisy(name: &str, bytes: usize, rng: &mut fastrand::Rng) -> Value {
    annotated(sized(name, 0, 0), "noise", String::from_iter((0..bytes).map(|_| rng.alphanumeric())))
}

fn is_recording(live: &Live) -> bool {
    live.health().is_recording.load(Relaxed)
}

#[test]
fn it_is_private_and_holds_no_secret() {
    let files = Files::new();
    let directory = files.path("recording");
    fs::create_dir(&directory).unwrap();
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).unwrap();
    record(&directory, |live| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "hunter2"}, "stringData": {"a": "hunter2"}});
        live.apply([node("a"), secret]);
        let mut pod = annotated(sized("p", 1, 0), "kubectl.kubernetes.io/last-applied-configuration", "hunter2");
        pod["spec"]["containers"][0]["env"] = json!([{"name": "PASSWORD", "value": "hunter2"}]);
        live.submit(pod);
    });
    for path in files_in(&directory, "").into_iter().chain([directory.clone()]) {
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0, "{}", path.display());
    }
    let text = unpack(&files_in(&directory, ".segment")[0]);
    assert!(text.contains("PASSWORD") && !text.contains("hunter2"), "{text}");
}

/// Both streams of a segment, read as `host/recording/src/format` describes them.
fn unpack(segment: &Path) -> String {
    let bytes = fs::read(segment).unwrap();
    let mut rest = bytes.strip_prefix(b"wasched recording, format 1\n").unwrap();
    let mut streams = [Vec::new(), Vec::new()];
    while let Some((header, after)) = rest.split_first_chunk::<13>() {
        let (payload, after) = after.split_at(u32::from_le_bytes(header[1..5].try_into().unwrap()) as usize);
        streams[usize::from(header[0]) - 1].extend(payload);
        rest = after;
    }
    let mut text = Vec::new();
    // A stream is never ended, which the decoder complains of once it has given all that there is.
    streams.iter().for_each(|stream| drop(zstd::stream::copy_decode(&stream[..], &mut text)));
    String::from_utf8(text).unwrap()
}

#[test]
fn it_keeps_within_its_bound_by_letting_the_oldest_segments_and_their_components_go() {
    const MAX_BYTES: u64 = 2 << 20;
    let files = Files::new();
    let directory = files.path("recording");
    let bystander = files.write("recording/notes.txt", "");
    let mut rng = fastrand::Rng::with_seed(1);
    let mut components_at_first = 0;
    let decisions = record_with(&directory, MAX_BYTES, small_profile(), |live| {
        live.apply([node("a")]);
        live.enforce([puppet(json!({}))]);
        for round in 0..14 {
            for number in 0..4 {
                let name = format!("p-{round}-{number}");
                live.submit(noisy(&name, 64 << 10, &mut rng));
                live.delete(&Key::new(NAMESPACE, &name));
            }
            live.enforce([]);
            live.until("the next segment", |_| {
                assert!(size_of(&directory) <= MAX_BYTES);
                directory.join(format!("{:08}.segment", round + 2)).exists()
            });
            components_at_first = components_at_first.max(files_in(&directory, ".wasm.zst").len());
        }
    });
    assert!((MAX_BYTES * 3 / 4..=MAX_BYTES).contains(&size_of(&directory)), "{}", size_of(&directory));
    assert_eq!([components_at_first, files_in(&directory, ".wasm.zst").len()], [2, 1]);
    assert!(bystander.exists());
    let kept = assert_reproduced(&directory);
    assert!(
        kept.len() < decisions && kept.last().unwrap().pod.name.ends_with("/p-13-3"),
        "{} of {decisions}",
        kept.len()
    );
    assert!(Recording::open(std::slice::from_ref(&directory)).unwrap().gaps().is_empty());

    // What this replica has let go of is no damage, even beside an older replica's recording.
    record(&files.path("older"), |_| {});
    let both = Recording::open(&[files.path("older"), directory.clone()]).unwrap();
    assert_eq!(Vec::from_iter(both.gaps().iter().map(|gap| gap.is_damage)), [false]);

    let segments = files_in(&directory, ".segment");
    fs::remove_file(&segments[2]).unwrap();
    let shortened = fs::File::options().write(true).open(&segments[0]).unwrap();
    shortened.set_len(shortened.metadata().unwrap().len() - 1).unwrap();
    let recording = Recording::open(&[directory]).unwrap();
    let [cut, missing] = recording.gaps() else { panic!("{:?}", recording.gaps()) };
    assert_contains(&cut.why, "it is cut short");
    assert_contains(&missing.why, "the segment before it is missing");
}

#[test]
fn a_segment_that_is_missing_before_a_restart_is_damage() {
    let files = Files::new();
    let directory = files.path("recording");
    for _ in 0..3 {
        record_with(&directory, 1 << 30, small_profile(), |_| {});
    }
    fs::remove_file(&files_in(&directory, ".segment")[1]).unwrap();
    let recording = Recording::open(&[directory]).unwrap();
    let [gap] = recording.gaps() else { panic!("{:?}", recording.gaps()) };
    assert!(gap.is_damage, "{gap}");
}

#[test]
fn a_tenants_component_beyond_its_part_of_the_bound_costs_only_that_tenants_replays() {
    let files = Files::new();
    let directory = files.path("recording");
    record_with(&directory, 2 << 20, small_profile(), |live| {
        live.apply([node("a")]);
        live.enforce([tenant(puppet(json!({})), "other")]);
        live.submit(sized("p", 1, 0));
    });
    assert_eq!([files_in(&directory, ".wasm.zst").len(), assert_reproduced(&directory).len()], [1, 1]);
}

#[test]
fn damage_anywhere_is_reported_and_a_file_cut_anywhere_gives_what_came_before() {
    let files = Files::new();
    let directory = files.path("recording");
    record_with(&directory, 1 << 30, small_profile(), |live| {
        live.apply([node("a"), node("b")]);
        for number in 0..3 {
            let before = live.health().bytes.load(Relaxed);
            live.submit(sized(&format!("p{number}"), 9, 0));
            live.until("a flush", |live| live.health().bytes.load(Relaxed) > before);
        }
    });
    let whole = json!(assert_reproduced(&directory));
    let segment = &files_in(&directory, ".segment")[0];
    let bytes = fs::read(segment).unwrap();
    let mut counts = std::collections::BTreeSet::new();
    for offset in (0..bytes.len()).filter(|offset| *offset < 64 || offset % 7 == 0) {
        let mut flipped = bytes.clone();
        flipped[offset] ^= 1 << (offset % 8);
        for (content, is_damaged) in [(&flipped[..], true), (&bytes[..offset], false)] {
            fs::write(segment, content).unwrap();
            let Ok((recording, replayed)) = try_replay(&directory) else { continue };
            assert_eq!(recording.gaps().iter().any(|gap| gap.is_damage), is_damaged, "at byte {offset}");
            for (index, (decision, outcome)) in replayed.iter().enumerate() {
                assert!(
                    json!(decision) == whole[index] && *outcome == decision.outcome,
                    "at byte {offset}: {decision:?}"
                );
            }
            counts.insert(replayed.len());
        }
    }
    assert!(counts.contains(&1) && counts.contains(&2), "{counts:?}");
}

#[test]
fn a_directory_that_cannot_be_written_costs_a_gap_that_says_so() {
    let files = Files::new();
    let directory = files.path("volume/recording");
    record(&directory, |live| {
        live.apply([node("a")]);
        live.submit(sized("before", 1, 0));
        live.until("the first segment", is_recording);
        fs::rename(files.path("volume"), files.path("earlier")).unwrap();
        files.write("volume", "a file stands where the directory was");
        // The open segment can still be written, and the next cannot be begun.
        for is_leading in [false, true] {
            live.driver.handle(Event::Leading(is_leading));
            live.wait(1);
        }
        live.submit(sized("during", 1, 0));
        assert!(live.driver.cluster().get(kind::POD, &Key::new(NAMESPACE, "during")).unwrap().node_name().is_some());
        live.until("the loss", |live| live.health().missed_decisions.load(Relaxed) == 1 && !is_recording(live));
        fs::remove_file(files.path("volume")).unwrap();
        fs::rename(files.path("earlier"), files.path("volume")).unwrap();
        live.until("the next segment", is_recording);
        live.submit(sized("after", 1, 0));
    });
    let names = Vec::from_iter(assert_reproduced(&directory).into_iter().map(|decision| decision.pod.key().name));
    assert_eq!(names, ["before".into(), "after".into()]);
    let recording = Recording::open(&[directory]).unwrap();
    let [gap] = recording.gaps() else { panic!("{:?}", recording.gaps()) };
    assert_contains(
        &gap.to_string(),
        "from 2026-01-31T12:00:02Z to 2026-01-31T12:00:04Z: the recording could not be written",
    );
    assert_contains(&gap.why, "decisions not recorded: 1");
}

#[cfg(target_os = "linux")]
#[test]
fn a_disk_that_hangs_delays_no_pod_and_holds_little_memory() {
    use rustix::fs::{CWD, FileType, Mode, mknodat};

    let files = Files::new();
    let directory = files.path("recording");
    fs::create_dir(&directory).unwrap();
    // The recorder reads this file when it opens the directory, and waits until somebody writes to it.
    let pipe = directory.join("00000001.uses");
    mknodat(CWD, &pipe, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0).unwrap();
    record_with(&directory, 1 << 30, small_profile(), |live| {
        let writing_end = fs::File::options().write(true).open(&pipe).unwrap();
        live.apply([node("a")]);
        live.submit(sized("during", 1, 0));
        let large = crate::engine::object(annotated(node("large"), "note", "x".repeat(4 << 20)));
        for number in 0..40 {
            // Only its `spec.nodeName` changes, which is quick.
            live.show(large.on_node(Some(&number.to_string())));
            live.wait(0);
        }
        assert_eq!([live.decisions as u64, live.health().missed_decisions.load(Relaxed)], [1, 1]);
        fs::remove_file(&pipe).unwrap();
        drop(writing_end);
        live.until("the next segment", |_| files_in(&directory, ".segment").len() == 2);
        assert_eq!(live.health().missed_decisions.load(Relaxed), 1);
        live.submit(sized("after", 1, 0));
    });
    let [decision] = &assert_reproduced(&directory)[..] else { panic!() };
    assert!(decision.pod.name.ends_with("/after"));
    assert_contains(
        &Recording::open(&[directory]).unwrap().gaps()[0].why,
        "the disk is too slow; decisions not recorded: 1",
    );
}

#[test]
fn a_bound_that_one_snapshot_exceeds_is_kept_and_so_is_another_processs_directory() {
    let files = Files::new();
    let directory = files.path("recording");
    let is_lost = |live: &Live| live.health().missed_decisions.load(Relaxed) == 1;
    record_with(&directory, 2 << 20, small_profile(), |live| {
        live.apply([node("a")]);
        live.submit(noisy("large", 4 << 20, &mut fastrand::Rng::with_seed(1)));
        live.until("the loss", is_lost);
    });
    assert!(size_of(&directory) <= 2 << 20);

    let shared = files.path("shared");
    record(&shared, |first| {
        first.until("the first segment", is_recording);
        record(&shared, |second| {
            second.apply([node("a")]);
            second.submit(sized("p", 1, 0));
            second.until("the loss", is_lost);
        });
    });
    assert_eq!(Cursor::over(&Recording::open(&[shared]).unwrap(), i64::MIN, i64::MAX).count(), 1);
}
