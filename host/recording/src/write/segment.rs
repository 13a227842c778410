//! Writes one segment: a snapshot, and then what follows it.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::sync::Arc;

use wasched_cluster::Written;
use wasched_engine::{Policy, PolicySet};
use zstd::stream::write::Encoder;

use super::backlog::Snapshot;
use super::directory::Directory;
use super::tenant_quota::TenantQuota;
use crate::format::frames::{Stream, first_line, put_frame};
use crate::format::{Awaited, Candidate, Entry, Event, Policies, Profile, Version, VersionId, objects};

/// Pods differ little from those of some seconds before, so a window of 2 MiB matters more than the level does.
const COMPRESSION_LEVEL: i32 = 3;
/// Frames are written once this much has gathered, which bounds the memory for a snapshot.
const FRAME_INPUT_BYTES: u64 = 8 << 20;
/// The sizes of a full segment, on disk and before compression. A reader has to go through a segment from its start, so
/// these bound the time of a look-up.
const TARGET_BYTES: u64 = 16 << 20;
const TARGET_INPUT_BYTES: u64 = 1 << 30;

pub struct Segment {
    directory: Directory,
    journal: Encoder<'static, Vec<u8>>,
    objects: Encoder<'static, Vec<u8>>,
    line: Vec<u8>,
    frames: u64,
    /// How many lines the stream of objects has.
    writes: u64,
    /// The versions in force, by the address of their `Arc`. Holding the `Arc` keeps the address from being used again.
    versions: HashMap<usize, (Arc<Policy>, VersionId)>,
    next_id: VersionId,
    /// The components that have been stored or left out, each by its digest and its tenant.
    components: HashSet<(String, Option<String>)>,
    tenant_quota: TenantQuota,
    unwritten_decisions: u64,
    /// The bytes added before compression. `flushed_input_bytes` is the same count at the last flush.
    input_bytes: u64,
    flushed_input_bytes: u64,
    /// The segment is full once its file reaches this size.
    max_file_bytes: u64,
    /// It is also full once `input_bytes` reaches this.
    max_input_bytes: u64,
}

impl Segment {
    /// Starts a segment with `snapshot`. After an error, none of the segment's files is left.
    pub fn begin(mut directory: Directory, snapshot: &Snapshot, gap: Option<String>) -> io::Result<Self> {
        let journal = Encoder::new(Vec::new(), COMPRESSION_LEVEL)?;
        let objects = Encoder::new(Vec::new(), COMPRESSION_LEVEL)?;
        directory.begin_segment()?;
        let mut segment = Self {
            components: HashSet::new(),
            tenant_quota: TenantQuota::new(directory.max_bytes()),
            directory,
            journal,
            objects,
            line: Vec::new(),
            frames: 0,
            writes: 0,
            versions: HashMap::new(),
            next_id: 0,
            unwritten_decisions: 0,
            input_bytes: 0,
            flushed_input_bytes: 0,
            max_file_bytes: 0,
            max_input_bytes: 0,
        };
        segment.add_snapshot(snapshot, gap).inspect_err(|_| segment.directory.discard_segment())?;
        // Snapshots take at most a fifth of a recording, unless that would leave it fewer than a few segments.
        let snapshot_bytes = segment.directory.segment_bytes();
        let max_bytes = segment.directory.max_bytes();
        let target_bytes = (max_bytes / 32).min(TARGET_BYTES);
        segment.max_file_bytes = target_bytes.max(5 * snapshot_bytes).min(snapshot_bytes + max_bytes / 8);
        segment.max_input_bytes = TARGET_INPUT_BYTES.max(5 * segment.input_bytes);
        Ok(segment)
    }

    fn add_snapshot(&mut self, snapshot: &Snapshot, gap: Option<String>) -> io::Result<()> {
        let time = snapshot.time;
        self.directory.append(first_line().as_bytes())?;
        let wasched = env!("CARGO_PKG_VERSION").to_owned();
        self.add_entry(Entry(time, Event::Began { wasched, gap, seed: snapshot.seed }))?;
        let mut profiles = Vec::new();
        for profile in &snapshot.profiles {
            let preemption =
                profile.preemption.map(|least| (least.min_candidate_percentage, least.min_candidate_count));
            let scorers = self.ids_of(time, profile.scorers.iter().map(|(policy, _)| policy))?;
            profiles.push(Profile {
                name: profile.name.clone(),
                predicates: self.ids_of(time, &profile.predicates)?,
                scorers: scorers.into_iter().zip(profile.scorers.iter().map(|(_, weight)| *weight)).collect(),
                reservers: self.ids_of(time, &profile.reservers)?,
                groupers: self.ids_of(time, &profile.groupers)?,
                proposers: self.ids_of(time, &profile.proposers)?,
                preemption,
            });
        }
        self.add_entry(Entry(time, Event::Profiles(profiles)))?;
        self.add_policies(time, &snapshot.policies)?;
        self.add_writes(snapshot.objects.iter().cloned().map(Written::Present))?;
        self.flush()
    }

    pub fn add_writes(&mut self, writes: impl IntoIterator<Item = Written>) -> io::Result<()> {
        for written in writes {
            self.line.clear();
            objects::put_line(&mut self.line, &written);
            self.objects.write_all(&self.line)?;
            self.writes += 1;
            self.count_line()?;
        }
        Ok(())
    }

    pub fn add_policies(&mut self, time: i64, set: &PolicySet) -> io::Result<()> {
        let policies = self.ids_of(time, &set.policies)?;
        let mut candidates = Vec::new();
        for candidate in &set.candidates {
            let stable = self.id_of(time, &candidate.stable)?;
            candidates.push(Candidate {
                stable,
                version: self.id_of(time, &candidate.policy)?,
                percent: candidate.share.0,
            });
        }
        let policies = Policies { policies, candidates, awaited: set.awaited.iter().map(Awaited::of).collect() };
        let in_force: HashSet<VersionId> = policies.version_ids().collect();
        self.versions.retain(|_, (_, id)| in_force.contains(id));
        self.add_entry(Entry(time, Event::Policies(policies)))
    }

    pub fn add_entry(&mut self, mut entry: Entry) -> io::Result<()> {
        if let Entry(_, Event::Decided(decision)) = &mut entry {
            decision.writes = self.writes;
            self.unwritten_decisions += 1;
        }
        self.line.clear();
        serde_json::to_writer(&mut self.line, &entry)?;
        self.line.push(b'\n');
        self.journal.write_all(&self.line)?;
        self.count_line()
    }

    /// Writes all that has been added. Objects go first, so that the file never has a decision without its objects.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.flushed_input_bytes == self.input_bytes {
            return Ok(());
        }
        let mut frames = Vec::new();
        for (stream, encoder) in [(Stream::Objects, &mut self.objects), (Stream::Journal, &mut self.journal)] {
            encoder.flush()?;
            let payload = encoder.get_mut();
            if !payload.is_empty() {
                put_frame(&mut frames, self.frames, stream, payload);
                payload.clear();
                self.frames += 1;
            }
        }
        self.directory.append(&frames)?;
        self.flushed_input_bytes = self.input_bytes;
        self.unwritten_decisions = 0;
        Ok(())
    }

    pub fn end(&mut self, time: i64) -> io::Result<()> {
        self.add_entry(Entry(time, Event::Ended))?;
        self.flush()
    }

    pub fn is_full(&self) -> bool {
        self.directory.segment_bytes() >= self.max_file_bytes || self.input_bytes >= self.max_input_bytes
    }

    pub fn unwritten_decisions(&self) -> u64 {
        self.unwritten_decisions
    }

    pub fn bytes_in_directory(&self) -> u64 {
        self.directory.bytes()
    }

    fn count_line(&mut self) -> io::Result<()> {
        self.input_bytes += self.line.len() as u64;
        if self.input_bytes - self.flushed_input_bytes >= FRAME_INPUT_BYTES { self.flush() } else { Ok(()) }
    }

    fn ids_of<'a>(
        &mut self,
        time: i64,
        policies: impl IntoIterator<Item = &'a Arc<Policy>>,
    ) -> io::Result<Vec<VersionId>> {
        policies.into_iter().map(|policy| self.id_of(time, policy)).collect()
    }

    /// Returns the version's ID. If the version is new to this segment, it and its component are written first.
    fn id_of(&mut self, time: i64, policy: &Arc<Policy>) -> io::Result<VersionId> {
        let address = Arc::as_ptr(policy).addr();
        if let Some((_, id)) = self.versions.get(&address) {
            return Ok(*id);
        }
        let id = self.next_id;
        self.next_id += 1;
        self.versions.insert(address, (policy.clone(), id));
        self.add_component(policy)?;
        self.add_entry(Entry(time, Event::Version(Box::new(Version::of(id, policy)))))?;
        Ok(id)
    }

    /// Stores the policy's component. If it has to be left out, only the decisions that need it cannot be replayed.
    fn add_component(&mut self, policy: &Policy) -> io::Result<()> {
        let digest = policy.plugin.digest();
        let tenant = policy.privileges().charged_to;
        if !self.components.insert((digest.to_owned(), tenant.map(str::to_owned))) {
            return Ok(());
        }
        let leave_out = |why: &str| {
            tracing::warn!(policy = policy.name, why, "cannot record the policy's component");
            Ok(())
        };
        let stored_bytes = self.directory.component_bytes(digest);
        let compressed = match stored_bytes.is_none().then(|| policy.plugin.component()).transpose() {
            Ok(wasm) => wasm.map(|wasm| zstd::bulk::compress(&wasm, COMPRESSION_LEVEL)).transpose()?,
            Err(error) => return leave_out(&error.to_string()),
        };
        let bytes = compressed.as_ref().map(|compressed| compressed.len() as u64).or(stored_bytes).unwrap_or_default();
        if tenant.is_some_and(|namespace| !self.tenant_quota.take(namespace, bytes)) {
            return leave_out("tenants' components have used up their part of --record-size");
        }
        self.directory.use_component(digest)?;
        compressed.map_or(Ok(()), |compressed| self.directory.add_component(digest, &compressed))
    }
}
