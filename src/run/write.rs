//! Writes fixes to disk, so that each file is whole and each model has all of its plan or none.
//!
//! Every new text is first written beside its file. Only then are they renamed into place, those that models depend on
//! first. If a rename fails, the ones before it are undone.

use super::{Change, Report, changes};
use crate::edit::FileEdits;
use crate::error::{Error, Result};
use crate::plan::Cause;
use crate::source::{is_sql, real_path};
use crate::temporary::{replace, stage, sweep};
use std::collections::BTreeSet;
use std::fs::File;
use std::io;

/// Drops from the report the fixes that cannot be written, and gives the error for each such file. The caller runs it
/// [uninterrupted](crate::temporary::uninterrupted).
pub fn write(report: &mut Report) -> Result<Vec<Error>> {
    // Two runs in one project take turns, so what is staged there is of a run that was killed.
    let projects: BTreeSet<_> = report.models.iter().map(|model| &model.project).collect();
    let locks: io::Result<Vec<File>> =
        projects.iter().map(|project| File::open(project).and_then(|folder| folder.lock().map(|()| folder))).collect();
    let mut errors: Vec<Error> = Vec::new();
    report.hold_back_tied(Cause::Unwritable, |model| {
        let error = model.fix.as_ref()?.files.iter().find_map(|file| check(file).err())?;
        errors.extend(errors.iter().all(|known| known.message != error.message).then(|| error.clone()));
        Some(error.message)
    });

    let mut changes = changes(report.fixes())?;
    if locks.is_ok() {
        let folder = |change: &Change| Some(real_path(&change.before.path).parent()?.to_owned());
        changes.iter().filter_map(folder).collect::<BTreeSet<_>>().iter().for_each(|folder| sweep(folder));
    }
    changes.sort_by_key(|change| (!change.is_new, is_sql(&change.before.path)));
    let failed =
        |change: &Change, error: io::Error| Error::in_file(&change.before.path, error).with_help("no file was changed");
    let staged =
        changes.iter().map(|change| stage(&change.before.path, &change.after).map_err(|error| failed(change, error)));
    for (place, (temporary, target)) in staged.collect::<Result<Vec<_>>>()?.into_iter().enumerate() {
        if let Err(error) = temporary.persist(target) {
            changes[..place].iter().for_each(undo);
            return Err(failed(&changes[place], error.error));
        }
    }
    Ok(errors)
}

fn check(edits: &FileEdits) -> Result<()> {
    let path = &edits.file.path;
    let cause = match std::fs::read(path) {
        Err(error) if edits.is_new && error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(error) => error.to_string(),
        Ok(now) if edits.is_new || now != edits.file.text.as_bytes() => "the file changed after it was read".to_owned(),
        Ok(_) if path.metadata().is_ok_and(|metadata| metadata.permissions().readonly()) => {
            "the file is read-only".to_owned()
        }
        Ok(_) => return Ok(()),
    };
    Err(Error::in_file(path, cause))
}

/// As far as can be, since the disk has just failed.
fn undo(change: &Change) {
    let path = &change.before.path;
    _ = match change.is_new {
        true => std::fs::remove_file(path),
        false => replace(path, &change.before.text),
    };
}
