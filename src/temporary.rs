//! Temporary files and folders, none of which is left when the process is interrupted.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};
use tempfile::TempPath;

/// The folders and drafts that exist. An interruption takes the lock for good, which stops all who would use one.
static FOLDERS: RwLock<Vec<PathBuf>> = RwLock::new(Vec::new());

/// Held while another program has a draft, which it could write anew after an interruption had removed it.
static LENT: RwLock<()> = RwLock::new(());

/// What a shell gives for Ctrl-C.
const INTERRUPTED: i32 = 130;

/// It does nothing if the command handles signals itself, or was started to ignore them, as by `nohup`.
fn catch_interruptions() {
    _ = ctrlc::try_set_handler(|| {
        let _returned = LENT.write().unwrap_or_else(PoisonError::into_inner);
        let folders = FOLDERS.write().unwrap_or_else(PoisonError::into_inner);
        folders.iter().for_each(|path| remove(path));
        std::process::exit(INTERRUPTED);
    });
}

/// It is removed when this is dropped.
pub struct Folder(PathBuf);

impl Folder {
    pub fn new() -> io::Result<Self> {
        catch_interruptions();
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let mut folders = FOLDERS.write().unwrap_or_else(PoisonError::into_inner);
        let path = builder.prefix("dbt-idem-").tempdir()?.keep();
        folders.push(path.clone());
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

/// A hidden SQL file among the user's own, where a formatter finds its settings. It is removed when this is dropped.
pub struct Draft(Folder);

impl Draft {
    pub fn new(folder: &Path, text: &str) -> io::Result<Self> {
        catch_interruptions();
        let mut all = FOLDERS.write().unwrap_or_else(PoisonError::into_inner);
        let mut file =
            tempfile::Builder::new().prefix(STAGED).rand_bytes(RANDOM_LETTERS).suffix(".sql").tempfile_in(folder)?;
        file.write_all(text.as_bytes())?;
        let (_, path) = file.keep()?;
        all.push(path.clone());
        Ok(Self(Folder(path)))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// An interruption waits for this work.
    pub fn lend<T>(&self, work: impl FnOnce(&Path) -> T) -> T {
        let _lent = LENT.read().unwrap_or_else(PoisonError::into_inner);
        work(self.path())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let mut folders = FOLDERS.write().unwrap_or_else(PoisonError::into_inner);
        remove(&self.0);
        folders.retain(|folder| *folder != self.0);
    }
}

fn remove(path: &Path) {
    _ = std::fs::remove_dir_all(path).or_else(|_| std::fs::remove_file(path));
}

/// Does a short piece of work while no folder is being removed. After an interruption it never returns.
pub fn while_intact<T>(work: impl FnOnce() -> T) -> T {
    let _intact = FOLDERS.read().unwrap_or_else(PoisonError::into_inner);
    work()
}

/// Does a short piece of work to its end. An interruption meanwhile ends the process afterwards.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    catch_interruptions();
    while_intact(work)
}

const STAGED: &str = ".dbt-idem-";
const RANDOM_LETTERS: usize = 6;

/// Writes a text beside the file that it is to replace, with that file's mode. Gives it, and where it is to go: a
/// symbolic link stays one.
pub fn stage(path: &Path, text: &str) -> io::Result<(TempPath, PathBuf)> {
    let target = crate::source::real_path(path);
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let create = |path: &Path| std::fs::File::create_new(path);
    let mut temporary = tempfile::Builder::new().prefix(STAGED).rand_bytes(RANDOM_LETTERS).make_in(folder, create)?;
    temporary.write_all(text.as_bytes())?;
    if let Ok(metadata) = target.metadata() {
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            // Only root can give a file away, and only root needs to.
            std::os::unix::fs::fchown(temporary.as_file(), Some(metadata.uid()), Some(metadata.gid())).ok();
        }
        temporary.as_file().set_permissions(metadata.permissions())?;
    }
    Ok((temporary.into_temp_path(), target))
}

/// Gives a file a new text in one step.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    stage(path, text).and_then(|(temporary, target)| Ok(temporary.persist(target)?))
}

/// Removes what a run that was killed had staged in a folder. No other run may be writing there.
pub fn sweep(folder: &Path) {
    let is_random = |rest: &str| rest.len() == RANDOM_LETTERS && rest.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_staged = |name: &str| name.trim_end_matches(".sql").strip_prefix(STAGED).is_some_and(is_random);
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(is_staged) {
            _ = std::fs::remove_file(entry.path());
        }
    }
}
