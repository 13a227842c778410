//! Recordings of a real driver: what is on disk, what a replay finds, and what the commands say.

mod commands;
mod files;
mod live;
mod replaying;

use std::cell::RefCell;
use std::path::Path;

use wasched_recording::format::{Decision, Outcome};
use wasched_recording::{Changes, Components, Cursor, Recording, RecordingError, Replayer};

use crate::scene::SANDBOX;

/// Each decision that can be read, with the outcome that a replay gives.
pub fn try_replay(directory: &Path) -> Result<(Recording, Vec<(Decision, Outcome)>), RecordingError> {
    thread_local! {
        static COMPONENTS: RefCell<Components> = RefCell::new(Components::new(SANDBOX.clone()));
    }
    let recording = Recording::open(&[directory.to_owned()])?;
    let changes = Changes::default();
    let mut replayed = Vec::new();
    for cursor in Cursor::over(&recording, i64::MIN, i64::MAX) {
        let mut cursor = cursor?;
        let mut replayer = Replayer::new(&changes);
        while let Some((time, decision)) = cursor.next_decision()? {
            let pod = cursor.pod(&decision)?;
            let answer = COMPONENTS
                .with_borrow_mut(|components| replayer.replay(components, &mut cursor, &pod, (time, &decision)))?;
            replayed.push((decision, Outcome::of(&answer.decision.outcome)));
        }
    }
    Ok((recording, replayed))
}

/// Checks that every decision comes out as it was recorded, and returns them.
#[track_caller]
pub fn assert_reproduced(directory: &Path) -> Vec<Decision> {
    let (_, replayed) = try_replay(directory).unwrap();
    for (decision, outcome) in &replayed {
        assert!(outcome.agrees_with(&decision.outcome), "the replay gives {outcome:?} for {decision:?}");
    }
    replayed.into_iter().map(|(decision, _)| decision).collect()
}
