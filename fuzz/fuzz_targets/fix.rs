//! Takes a model, and after a line `=====` a macro file, through all stages. Nothing may panic, hang or run out of
//! memory, and a second fix must change nothing.
#![no_main]

use dbt_idem::project::Warehouse;
use dbt_idem::run::{self, Options};
use std::sync::LazyLock;

static THREAD: LazyLock<rayon::ThreadPool> = LazyLock::new(|| {
    rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(dbt_idem::limits::STACK_BYTES).build().expect("a thread")
});

static PROJECT: LazyLock<tempfile::TempDir> = LazyLock::new(|| {
    let project = tempfile::tempdir().expect("a folder");
    for folder in ["models", "macros"] {
        std::fs::create_dir(project.path().join(folder)).expect("a folder");
    }
    std::fs::write(project.path().join("dbt_project.yml"), "name: fuzz\nprofile: fuzz\n").expect("a file");
    project
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let root = PROJECT.path();
    let (model, macros) = text.split_once("\n=====\n").unwrap_or((text, ""));
    for written_by_fix in ["packages.yml", "macros/backfill_surrogate_key.sql"] {
        _ = std::fs::remove_file(root.join(written_by_fix));
    }
    std::fs::write(root.join("models/events.sql"), model).expect("a file");
    std::fs::write(root.join("macros/macros.sql"), macros).expect("a file");
    let warehouse = &Warehouse::all()[text.len() % Warehouse::all().len()];
    let options = Options { paths: vec![root.to_owned()], warehouses: vec![warehouse], ..Options::default() };
    THREAD.install(|| {
        let Ok(mut report) = run::examine(&options) else { return };
        dbt_idem::report::text(&report);
        if report.fixes().next().is_some() {
            assert!(run::write(&mut report).expect("the fix is written").is_empty());
            let again = run::examine(&options).expect("the fixed project is read");
            assert!(again.unanalysed().next().is_none(), "the fixed model cannot be analysed on {}", warehouse.name);
            assert!(again.fixes().next().is_none(), "a second fix changes more on {}", warehouse.name);
        }
    });
});
