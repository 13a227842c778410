//! Creates a recording's files, readable only by their owner, and deletes the oldest to stay within the size limit.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::format::names::{self, Name};

/// A directory that this process alone writes to, for the life of one segment.
pub struct Directory {
    path: PathBuf,
    /// The lock is needed because replicas may share a volume, and one that has lost its lease may still be writing.
    _lock: Lock,
    max_bytes: u64,
    /// The segments by number. The open segment, if there is one, is the last.
    segments: BTreeMap<u64, Stored>,
    /// The size of each component's file, by digest.
    components: BTreeMap<String, u64>,
    open: Option<Open>,
}

#[derive(Default)]
struct Stored {
    /// The size of the segment's file and of its list of components.
    bytes: u64,
    uses: BTreeSet<String>,
}

struct Open {
    number: u64,
    file: File,
    uses: File,
}

struct Lock(File);

impl Drop for Lock {
    /// Closing the file would not release the lock, since a child process that is being started briefly holds a copy of
    /// it.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Directory {
    pub fn open(path: &Path, max_bytes: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let lock = File::open(path)?;
        if matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            return Err(io::Error::other("another process is recording there"));
        }
        let mut segments = BTreeMap::<u64, Stored>::new();
        let mut components = BTreeMap::new();
        let mut is_shared = false;
        for file in fs::read_dir(path)? {
            let file = file?;
            match file.file_name().to_str().and_then(Name::parse) {
                Some(Name::Segment(number)) => segments.entry(number).or_default().bytes += file.metadata()?.len(),
                Some(Name::Uses(number)) => {
                    let list = fs::read(file.path())?;
                    let stored = segments.entry(number).or_default();
                    stored.bytes += list.len() as u64;
                    stored.uses = String::from_utf8_lossy(&list).lines().map(str::to_owned).collect();
                }
                Some(Name::Component(digest)) => drop(components.insert(digest, file.metadata()?.len())),
                Some(Name::Partial) => fs::remove_file(file.path())?,
                None => is_shared = true,
            }
        }
        // The directory is made private if it holds only the recording. That can fail for a volume's root, but the
        // files themselves are private anyway.
        if !is_shared {
            let _ = fs::set_permissions(path, Permissions::from_mode(lock.metadata()?.mode() & 0o700));
        }
        Ok(Self { path: path.to_owned(), _lock: Lock(lock), max_bytes, segments, components, open: None })
    }

    pub fn max_bytes(&self) -> u64 {
        self.max_bytes
    }

    /// The size of all files.
    pub fn bytes(&self) -> u64 {
        self.segments.values().map(|segment| segment.bytes).chain(self.components.values().copied()).sum()
    }

    /// The size of the open segment.
    pub fn segment_bytes(&self) -> u64 {
        self.segments.last_key_value().map_or(0, |(_, segment)| segment.bytes)
    }

    pub fn begin_segment(&mut self) -> io::Result<()> {
        let number = self.segments.last_key_value().map_or(1, |(last, _)| last + 1);
        self.segments.insert(number, Stored::default());
        let create = || {
            let uses = create(&self.path.join(names::uses(number)))?;
            Ok(Open { number, file: create(&self.path.join(names::segment(number)))?, uses })
        };
        let created = create();
        self.open = Some(self.after_write(created).inspect_err(|_| self.discard_segment())?);
        Ok(())
    }

    /// Removes the open segment, with the components that only it uses.
    pub fn discard_segment(&mut self) {
        self.open = None;
        let last = self.segments.last_key_value().map(|(number, _)| *number);
        // If a file cannot be removed, it is counted again when the directory is next opened.
        let _ = last.map(|number| self.remove_segment(number));
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.make_room(bytes.len())?;
        let (open, stored) = self.current();
        if open.file.metadata()?.nlink() == 0 {
            return Err(io::Error::other("its files were removed"));
        }
        stored.bytes += bytes.len() as u64;
        let written = open.file.write_all(bytes);
        self.after_write(written)
    }

    /// The size of a component's file, if there is one.
    pub fn component_bytes(&self, digest: &str) -> Option<u64> {
        self.components.get(digest).copied()
    }

    /// Records that the open segment uses a component, which is then kept for as long as the segment.
    pub fn use_component(&mut self, digest: &str) -> io::Result<()> {
        if self.current().1.uses.insert(digest.to_owned()) {
            let line = format!("{digest}\n");
            self.make_room(line.len())?;
            let (open, stored) = self.current();
            stored.bytes += line.len() as u64;
            let written = open.uses.write_all(line.as_bytes());
            self.after_write(written)?;
        }
        Ok(())
    }

    pub fn add_component(&mut self, digest: &str, compressed: &[u8]) -> io::Result<()> {
        self.make_room(compressed.len())?;
        let partial = self.path.join(names::PARTIAL);
        let write = || {
            let mut file = create(&partial)?;
            file.write_all(compressed)?;
            // Later segments rely on this file too, so a crash of the machine must not leave it empty.
            file.sync_data()?;
            fs::rename(&partial, self.path.join(names::component(digest)))
        };
        let written = write().inspect_err(|_| drop(fs::remove_file(&partial)));
        self.after_write(written)?;
        self.components.insert(digest.to_owned(), compressed.len() as u64);
        Ok(())
    }

    fn current(&mut self) -> (&mut Open, &mut Stored) {
        let open = self.open.as_mut().expect("a segment is begun before anything is written");
        let stored = self.segments.entry(open.number).or_default();
        (open, stored)
    }

    /// If a write failed because the disk is full, removes the oldest segment to make room for the next try. The newest
    /// complete segment always stays.
    fn after_write<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        let is_full =
            |error: &io::Error| matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
        if result.as_ref().is_err_and(is_full) && self.segments.len() > 2 {
            self.remove_oldest()?;
        }
        result
    }

    fn make_room(&mut self, bytes: usize) -> io::Result<()> {
        while self.bytes() + bytes as u64 > self.max_bytes {
            if self.segments.len() > 1 {
                self.remove_oldest()?;
            } else if !self.remove_unused_components()? {
                let text = format!(
                    "one segment and its components need more than --record-size, {} MiB",
                    self.max_bytes >> 20
                );
                return Err(io::Error::other(text));
            }
        }
        Ok(())
    }

    fn remove_oldest(&mut self) -> io::Result<()> {
        let oldest = self.segments.first_key_value().map(|(number, _)| *number);
        oldest.map_or(Ok(()), |number| self.remove_segment(number))
    }

    fn remove_segment(&mut self, number: u64) -> io::Result<()> {
        remove(&self.path.join(names::segment(number)))?;
        remove(&self.path.join(names::uses(number)))?;
        self.segments.remove(&number);
        self.remove_unused_components().map(drop)
    }

    /// Removes the components that no segment uses. Returns whether there were any.
    fn remove_unused_components(&mut self) -> io::Result<bool> {
        let used: BTreeSet<&String> = self.segments.values().flat_map(|segment| &segment.uses).collect();
        let unused: Vec<String> = self.components.keys().filter(|digest| !used.contains(digest)).cloned().collect();
        for digest in &unused {
            remove(&self.path.join(names::component(digest)))?;
            self.components.remove(digest);
        }
        Ok(!unused.is_empty())
    }
}

/// Creates a new private file. It fails if the name exists, so a symbolic link is never followed.
fn create(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
