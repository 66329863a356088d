//! Finds dbt projects and reads what is in them: models, macros, properties, packages and settings.
//!
//! Listing is eager and reading is lazy, so that work on one model does not pay for the whole project.

mod catalog;
mod contents;
mod declared;
mod detect;
mod discover;
mod environment;
mod globals;
mod line_width;
mod macros;
mod mentions;
mod observed;
mod packages;
mod properties;
mod settings;
mod warehouse;
mod window;
pub mod yaml;

pub use catalog::Catalog;
pub use declared::Declared;
pub use detect::detect_warehouse;
pub use discover::{Found, discover, project_around, repository_root};
pub use environment::with_environment_named;
pub use globals::{Globals, Variables};
pub use macros::{MacroFile, Macros};
pub use observed::{Counts, FACTS_FILE, Observations, Observed, ObservedKey, RowsOfAKey};
pub use packages::DbtUtils;
pub use properties::Properties;
pub use settings::{Assertion, ModelSettings, Settings};
pub use warehouse::{InexactText, NullSafety, Spelling, Warehouse};
pub use window::Lookback;

use crate::error::{Error, Result};
use crate::limits;
use crate::source::{BOM, SourceFile, has_extension, is_sql, without_jinja_extension};
use rustc_hash::FxHashMap;
use serde_json::Value as Json;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// The root project or an installed package.
pub struct Package {
    pub name: String,
    pub root: PathBuf,
    /// Its `dbt_project.yml`.
    pub manifest: Json,
}

/// A model's place in [`Project::models`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ModelId(pub usize);

pub struct ModelFile {
    /// The file's name without its extension.
    pub name: String,
    pub path: PathBuf,
    /// Its place in [`Project::packages`].
    pub package: usize,
    /// The folders between the model path and the file.
    pub folders: Vec<String>,
    source: OnceLock<std::result::Result<Arc<SourceFile>, String>>,
}

impl ModelFile {
    pub fn source(&self) -> std::result::Result<&Arc<SourceFile>, &String> {
        self.source.get_or_init(|| SourceFile::read(&self.path, limits::SQL_FILE_BYTES).map(Arc::new)).as_ref()
    }

    /// Its text, or nothing if it cannot be read.
    pub fn text(&self) -> &str {
        self.source().map_or("", |source| &source.text)
    }

    pub fn is_python(&self) -> bool {
        has_extension(&self.path, &["py"])
    }
}

pub struct Project {
    /// The root project comes first.
    pub packages: Vec<Package>,
    /// In order of package, then of path.
    pub models: Vec<ModelFile>,
    pub macros: Macros,
    pub properties: Properties,
    pub catalog: Catalog,
    pub observations: Observations,
    /// From `--vars`.
    pub variables: Variables,
    /// It is one `.sql` file, with no `dbt_project.yml`.
    pub is_lone_file: bool,
    by_name: FxHashMap<String, ModelId>,
    /// Snapshots, singular tests and analyses.
    other_sql: OnceLock<Vec<SourceFile>>,
    dbt_utils: OnceLock<DbtUtils>,
    mentions: OnceLock<mentions::Mentions>,
    line_widths: line_width::LineWidths,
}

/// A `dbt_project.yml` setting that lists folders, its older name, and dbt's default.
struct Folders(&'static str, &'static str, &'static str);

const MODELS: Folders = Folders("model-paths", "source-paths", "models");
const MACROS: Folders = Folders("macro-paths", "", "macros");
const SEEDS: Folders = Folders("seed-paths", "data-paths", "seeds");
const SNAPSHOTS: Folders = Folders("snapshot-paths", "", "snapshots");
const TESTS: Folders = Folders("test-paths", "", "tests");
const ANALYSES: Folders = Folders("analysis-paths", "", "analyses");

impl Package {
    fn read(root: &Path, variables: &Variables) -> Result<Self> {
        let path = root.join("dbt_project.yml");
        let manifest = yaml::read(&path)?;
        if !manifest.is_object() {
            return Err(Error::in_file(&path, "expected a mapping with the project's `name`"));
        }
        // A name from the environment is no secret where the file has it too.
        let unsealed = Globals::new(variables, &[], 0).for_lookup().render_text(&manifest["name"]);
        let name = match ["models", "vars"].iter().any(|key| manifest[key].get(&unsealed).is_some()) {
            true => unsealed,
            false => crate::jinja::readable(&Globals::new(variables, &[], 0).render_text(&manifest["name"])),
        };
        Ok(Self { name, root: root.to_owned(), manifest })
    }

    /// Since dbt 1.12 the root project may keep its `vars` in `vars.yml`, if `dbt_project.yml` has none.
    fn with_vars_file(mut self) -> Result<Self> {
        let path = self.root.join("vars.yml");
        // Older projects have files of this name for other tools.
        let is_dbts =
            |file: SourceFile| file.text.lines().any(|line| line.trim_start_matches(BOM).starts_with("vars:"));
        if self.manifest["vars"].as_object().is_none_or(|vars| vars.is_empty())
            && SourceFile::read(&path, limits::YAML_FILE_BYTES).is_ok_and(is_dbts)
        {
            self.manifest["vars"] = yaml::read(&path)?["vars"].clone();
        }
        Ok(self)
    }

    /// The root project's flag holds for its packages too.
    fn reads_as_sql(&self, path: &Path) -> bool {
        has_extension(path, &["sql"])
            || is_sql(path) && yaml::is_true(&self.manifest["flags"]["allow_jinja_file_extensions"])
    }

    /// A folder that the manifest names, or dbt's default for it.
    fn folder(&self, key: &str, default: &str, variables: &Variables) -> PathBuf {
        let named = Globals::new(variables, &[], 0).for_lookup().render_text(&self.manifest[key]);
        Some(self.root.join(&named))
            .filter(|path| !named.is_empty() && path.exists())
            .unwrap_or(self.root.join(default))
    }

    fn folders(&self, Folders(key, old_key, default): Folders, variables: &Variables) -> Vec<PathBuf> {
        let Some(listed) = self.manifest.get(key).or(self.manifest.get(old_key)) else {
            return self.root.join(default).canonicalize().into_iter().collect();
        };
        let rendered = Globals::new(variables, std::slice::from_ref(self), 0).for_lookup().render(listed);
        yaml::strings(&rendered).into_iter().filter_map(|folder| self.root.join(folder).canonicalize().ok()).collect()
    }

    fn files(&self, folders: Folders, variables: &Variables) -> Vec<(PathBuf, PathBuf)> {
        discover::files_in(&self.root, &self.folders(folders, variables))
    }
}

impl Project {
    pub fn load(root: &Path, variables: Variables) -> Result<Self> {
        let mut packages = vec![Package::read(root, &variables)?.with_vars_file()?];
        packages::add_installed(&mut packages, &variables);
        let list_models = || {
            let (mut models, mut yaml_files) = (Vec::new(), Vec::new());
            for (place, package) in packages.iter().enumerate() {
                let with_config = |path: PathBuf| (path.clone(), properties::test_config(&packages[0], package, &path));
                for (folder, path) in package.files(MODELS, &variables) {
                    if packages[0].reads_as_sql(&path) || has_extension(&path, &["py"]) {
                        models.push(model_file(path, &folder, place));
                    } else if has_extension(&path, &["yml", "yaml"]) {
                        yaml_files.push(with_config(path));
                    }
                }
                let others = [SEEDS, SNAPSHOTS].into_iter().flat_map(|folders| package.files(folders, &variables));
                yaml_files.extend(
                    others.map(|(_, path)| path).filter(|path| has_extension(path, &["yml", "yaml"])).map(with_config),
                );
            }
            (models, Properties::new(yaml_files))
        };
        let list_macros = || {
            let files = packages.iter().enumerate().flat_map(|(place, package)| {
                package.files(MACROS, &variables).into_iter().map(move |(_, path)| (place, path))
            });
            Macros::read(files.filter(|(_, path)| packages[0].reads_as_sql(path)).collect())
        };
        let ((models, properties), macros) = rayon::join(list_models, list_macros);
        Ok(Self {
            observations: Observations::read(root)?,
            ..Self::assemble(packages, models, macros, properties, variables, false)
        })
    }

    /// A project of one model, for a file that is in none.
    pub fn of_lone_file(path: &Path, variables: Variables) -> Self {
        let root = path.parent().unwrap_or(path).to_owned();
        let model = model_file(path.to_owned(), &root, 0);
        let package = Package { name: String::new(), root, manifest: Json::Null };
        Self::assemble(
            vec![package],
            vec![model],
            Macros::read(Vec::new()),
            Properties::new(Vec::new()),
            variables,
            true,
        )
    }

    fn assemble(
        packages: Vec<Package>,
        models: Vec<ModelFile>,
        macros: Macros,
        properties: Properties,
        variables: Variables,
        is_lone_file: bool,
    ) -> Self {
        let by_name =
            models.iter().enumerate().rev().map(|(place, model)| (model.name.to_lowercase(), ModelId(place))).collect();
        let catalog = Catalog::at(packages[0].folder("target-path", "target", &variables).join("catalog.json"));
        Self {
            packages,
            models,
            macros,
            properties,
            catalog,
            observations: Observations::default(),
            variables,
            is_lone_file,
            by_name,
            other_sql: OnceLock::new(),
            mentions: OnceLock::new(),
            line_widths: Default::default(),
            dbt_utils: OnceLock::new(),
        }
    }

    pub fn root(&self) -> &Package {
        &self.packages[0]
    }

    pub fn model(&self, id: ModelId) -> &ModelFile {
        &self.models[id.0]
    }

    pub fn model_ids(&self) -> impl Iterator<Item = ModelId> + use<> {
        (0..self.models.len()).map(ModelId)
    }

    /// The model in the file of this name, in lower case.
    pub fn model_named(&self, name: &str) -> Option<ModelId> {
        self.by_name.get(name).copied()
    }

    /// What an audit saw of the model in the file of this name. [`Observed::is_of`] says whether that still holds.
    pub fn observed(&self, name: &str) -> Option<&Observed> {
        self.observations.models.get(name)
    }

    /// Where a new macro goes.
    pub fn macro_folder(&self) -> Option<PathBuf> {
        let root = self.root();
        let listed = yaml::strings(&root.manifest[MACROS.0]);
        let own = listed
            .iter()
            .find(|folder| !folder.contains("..") && !folder.contains('{') && Path::new(folder).is_relative());
        own.copied()
            .or(listed.is_empty().then_some(MACROS.2))
            .map(|folder| root.root.join(folder.trim_start_matches("./")))
    }

    /// A file that a fix would write. Nothing if nothing has that path.
    pub fn file_at(&self, path: &Path) -> Option<std::result::Result<SourceFile, String>> {
        path.symlink_metadata().ok().map(|_| SourceFile::read(path, limits::YAML_FILE_BYTES))
    }

    /// The longest line that sqlfluff or sqlfmt allows in a file, if the project uses either.
    pub fn line_width(&self, file: &Path) -> Option<usize> {
        self.line_widths.of(file, &self.root().root)
    }

    /// The SQL files that are neither models nor macros.
    pub fn other_sql(&self) -> &[SourceFile] {
        self.other_sql.get_or_init(|| {
            let files = [SNAPSHOTS, TESTS, ANALYSES]
                .into_iter()
                .flat_map(|folders| self.root().files(folders, &self.variables));
            let sql = files.filter(|(_, path)| self.root().reads_as_sql(path));
            sql.filter_map(|(_, path)| SourceFile::read(&path, limits::SQL_FILE_BYTES).ok()).collect()
        })
    }

    /// Whether one of dbt's behaviour flags is on.
    pub fn has_flag(&self, flag: &str) -> bool {
        yaml::is_true(&self.root().manifest["flags"][flag])
    }
}

fn model_file(path: PathBuf, model_folder: &Path, package: usize) -> ModelFile {
    let inside = path.parent().and_then(|parent| parent.strip_prefix(model_folder).ok());
    let folders = inside.into_iter().flat_map(Path::iter).map(|part| part.to_string_lossy().into_owned()).collect();
    let name = without_jinja_extension(&path).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    ModelFile { name, path, package, folders, source: OnceLock::new() }
}
