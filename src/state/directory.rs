//! An instance's directory: `<state-dir>/<application>/{lock, instance, <incarnation>/task-<n>}`.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::store::disk;
use super::{Result, StateError};

/// Held by one process at a time, until dropped.
pub struct StateDirectory {
    path: PathBuf,
    /// Kept with the state, so that a restarted process is known as the same instance.
    pub instance: String,
    _lock: File,
}

impl StateDirectory {
    /// A directory that has no instance id yet gets `new_id`.
    pub fn lock(root: &Path, application: &str, new_id: &str) -> Result<Self> {
        let path = root.join(application);
        let lock = fs::create_dir_all(&path).and_then(|()| File::create(path.join("lock")));
        let lock = lock.map_err(|error| disk(&path, &error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::Error(error) => disk(&path, &error),
            TryLockError::WouldBlock => StateError::Disk(format!(
                "{} is in use by another viewstream process; give each its own --state-dir",
                path.display()
            )),
        })?;
        let id_path = path.join("instance");
        let is_id = |id: &String| (1..=64).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let instance = match fs::read_to_string(&id_path).ok().filter(is_id) {
            Some(instance) => instance,
            None => {
                fs::write(&id_path, new_id).map_err(|error| disk(&id_path, &error))?;
                new_id.to_owned()
            }
        };
        Ok(Self { path, instance, _lock: lock })
    }

    /// A file on the state's disk that goes away when it is closed.
    pub fn scratch_file(&self) -> std::io::Result<File> {
        tempfile::tempfile_in(&self.path)
    }

    /// For one whose state has moved on to another. If that fails, the folder only takes room.
    pub fn remove_incarnation(&self, id: &str) {
        _ = fs::remove_dir_all(self.path.join(id));
    }

    /// Where the stores of one incarnation of the application go, and the folders of its other incarnations.
    /// Those are never opened, and never removed either: their topics are gone, so they may be the last copy.
    pub fn incarnation(&self, id: &str) -> (PathBuf, Vec<PathBuf>) {
        let current = self.path.join(id);
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten().map(|entry| entry.path());
        let others = entries.filter(|path| path.is_dir() && *path != current).collect();
        (current, others)
    }
}
