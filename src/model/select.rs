//! dbt's syntax for choosing models: names, paths, tags and the graph operators.

use super::graph::parents_with_snapshots;
use super::{Node, nodes};
use crate::error::{Error, Result};
use crate::project::{ModelId, Project, Warehouse, yaml};
use crate::source::relative;
use globset::{GlobBuilder, GlobMatcher};
use rustc_hash::FxHashSet;
use std::cell::OnceCell;
use std::path::{Path, PathBuf};

/// A union of intersections of terms.
#[derive(Clone, Debug, Default)]
pub struct Selector(Vec<Vec<Term>>);

/// What a selector chooses from.
pub struct Candidates<'c> {
    project: &'c Project,
    warehouse: &'static Warehouse,
    copy: Option<&'c Copied>,
    graph: OnceCell<Vec<Node>>,
    parents: OnceCell<Vec<Vec<ModelId>>>,
}

/// The project is read from a copy of a folder, and the user's paths are those of the original.
#[derive(Clone, Debug)]
pub struct Copied {
    pub original: PathBuf,
    pub copy: PathBuf,
}

#[derive(Clone, Debug)]
struct Term {
    written: String,
    method: Method,
    value: String,
    pattern: GlobMatcher,
    /// How many steps of parents, and of children, are added.
    up: usize,
    down: usize,
    /// `@`: also the parents of those children.
    childrens_parents: bool,
}

#[derive(Clone, Debug)]
enum Method {
    Name,
    /// With the pattern as it reads from the working directory. The term's own is from the project's folder.
    Path(GlobMatcher),
    File,
    Tag,
    Package,
    Config(String),
}

impl<'c> Candidates<'c> {
    pub fn new(project: &'c Project, warehouse: &'static Warehouse, copy: Option<&'c Copied>) -> Self {
        Self { project, warehouse, copy, graph: OnceCell::new(), parents: OnceCell::new() }
    }

    fn graph(&self) -> &[Node] {
        self.graph.get_or_init(|| nodes(self.project, self.warehouse))
    }

    fn original(&self, path: &Path) -> PathBuf {
        let moved = self.copy.and_then(|copied| Some(copied.original.join(path.strip_prefix(&copied.copy).ok()?)));
        moved.unwrap_or_else(|| path.to_owned())
    }
}

impl Selector {
    pub fn parse(arguments: &[String]) -> Result<Self> {
        let mut unions = Vec::new();
        for argument in arguments {
            // What a shell's `*` gives is a file's name, whatever signs it has.
            if argument.contains(['/', '.']) && Path::new(argument).exists() {
                unions.push(vec![Term::new(argument, "path", &globset::escape(&argument.replace('\\', "/")))?]);
                continue;
            }
            for union in argument.split_whitespace() {
                unions.push(union.split(',').map(Term::parse).collect::<Result<_>>()?);
            }
        }
        Ok(Self(unions))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The terms, and the intersections of terms, that match no model, as they were written. A plain path that exists
    /// is no mistake, and does not count.
    pub fn idle(&self, candidates: &Candidates) -> Vec<String> {
        let is_idle = |term: &&Term| {
            let exists = || {
                let from_project = candidates.project.root().root.join(&term.value);
                Path::new(&term.written).exists() || from_project.exists()
            };
            let is_real_path = matches!(term.method, Method::Path(_)) && term.up == 0 && term.down == 0 && exists();
            let project = candidates.project;
            let is_of_macros = || {
                project.macros.files.iter().any(|file| {
                    file.owner == Ok(0) && term.has_path(candidates, &project.root().root, &file.source.path)
                })
            };
            !is_real_path && !project.model_ids().any(|id| term.matches(candidates, id)) && !is_of_macros()
        };
        let of_intersection = |terms: &Vec<Term>| {
            let idle: Vec<String> = terms.iter().filter(is_idle).map(|term| term.written.clone()).collect();
            match idle.is_empty() && terms.len() > 1 && intersection(terms, candidates).is_empty() {
                true => vec![terms.iter().map(|term| &*term.written).collect::<Vec<_>>().join(",")],
                false => idle,
            }
        };
        self.0.iter().flat_map(of_intersection).collect()
    }

    pub fn models(&self, candidates: &Candidates) -> FxHashSet<ModelId> {
        self.0.iter().flat_map(|terms| intersection(terms, candidates)).collect()
    }

    /// Whether its paths name a file of the root project that is no model.
    pub fn has_file(&self, candidates: &Candidates, path: &Path) -> bool {
        let root = &candidates.project.root().root;
        self.0.iter().any(|terms| terms.iter().all(|term| term.has_path(candidates, root, path)))
    }
}

fn intersection(terms: &[Term], candidates: &Candidates) -> FxHashSet<ModelId> {
    terms.iter().map(|term| term.models(candidates)).reduce(|a, b| &a & &b).unwrap_or_default()
}

/// A pattern of paths from the working directory, made absolute. Its folders that exist are followed through links.
fn absolute(pattern: &str) -> String {
    let path = Path::new(".").join(pattern);
    let resolved = |folder: &Path| {
        let real = Some(folder).filter(|folder| folder.is_dir())?.canonicalize().ok()?;
        let real = globset::escape(&real.to_string_lossy().replace('\\', "/"));
        Some(format!("{}/{}", real.trim_end_matches('/'), path.strip_prefix(folder).ok()?.to_str()?))
    };
    path.ancestors().find_map(resolved).unwrap_or_default().trim_end_matches('/').to_owned()
}

impl Term {
    fn parse(text: &str) -> Result<Self> {
        let steps = |digits: &str| if digits.is_empty() { Some(usize::MAX) } else { digits.parse().ok() };
        let (childrens_parents, rest) = text.strip_prefix('@').map_or((false, text), |rest| (true, rest));
        let (up, rest) =
            rest.split_once('+').and_then(|(digits, rest)| Some((steps(digits)?, rest))).unwrap_or((0, rest));
        let (down, rest) =
            rest.rsplit_once('+').and_then(|(rest, digits)| Some((steps(digits)?, rest))).unwrap_or((0, rest));
        let (method, value) = rest.split_once(':').filter(|_| !Path::new(rest).is_absolute()).unwrap_or(match rest {
            _ if rest.contains(['/', '\\']) => ("path", rest),
            _ if crate::source::is_sql(Path::new(rest)) => ("file", rest),
            _ => ("fqn", rest),
        });
        let down = if childrens_parents { usize::MAX } else { down };
        Ok(Self { up, down, childrens_parents, ..Self::new(text, method, &value.replace('\\', "/"))? })
    }

    fn new(written: &str, method: &str, value: &str) -> Result<Self> {
        let value = value.trim_start_matches("./").trim_end_matches('/').to_owned();
        let compile = |pattern: &str| match GlobBuilder::new(pattern).literal_separator(method == "path").build() {
            Ok(glob) => Ok(glob.compile_matcher()),
            Err(error) => Err(Error::new(format!("invalid selector `{written}`: {}", error.kind()))),
        };
        let method = match method {
            "fqn" => Method::Name,
            "path" => Method::Path(compile(&absolute(&value))?),
            "file" => Method::File,
            "tag" => Method::Tag,
            "package" => Method::Package,
            "group" => Method::Config("group".to_owned()),
            _ if let Some(key) = method.strip_prefix("config.") => Method::Config(key.to_owned()),
            _ => {
                let known = ["fqn", "path", "file", "tag", "package", "group", "config.KEY"];
                return Err(Error::unknown("selector method", method, &known));
            }
        };
        let (written, pattern) = (written.to_owned(), compile(&value)?);
        Ok(Self { written, method, pattern, value, up: 0, down: 0, childrens_parents: false })
    }

    fn has_path(&self, candidates: &Candidates, root: &Path, path: &Path) -> bool {
        let Method::Path(absolute) = &self.method else { return false };
        Path::new(&relative(path, root)).ancestors().any(|part| self.pattern.is_match(part))
            || candidates.original(path).ancestors().any(|part| absolute.is_match(part))
    }

    fn matches(&self, candidates: &Candidates, id: ModelId) -> bool {
        let project = candidates.project;
        let file = project.model(id);
        let package = &project.packages[file.package];
        let is = |text: &str| self.pattern.is_match(text);
        let declared = || project.properties.of_model(&crate::sql::Name::new(&file.name)).ok().flatten();
        match &self.method {
            Method::Name => {
                let parts: Vec<&str> = std::iter::once(&package.name)
                    .chain(&file.folders)
                    .chain([&file.name])
                    .map(String::as_str)
                    .collect();
                let is_version = file.name.strip_prefix(&self.value).is_some_and(|rest| rest.starts_with("_v"))
                    && declared().is_some_and(|declared| declared.name == self.value);
                is(&file.name)
                    || is_version
                    || (0..2).any(|from| (from + 1..=parts.len()).any(|to| is(&parts[from..to].join("."))))
            }
            Method::Path(_) => {
                // As in dbt, a YAML file stands for the models that it describes.
                let is_yaml = crate::source::has_extension(Path::new(&self.value), &["yml", "yaml"]);
                let described = is_yaml.then(declared).flatten().map(|declared| &declared.file.path);
                described.into_iter().chain([&file.path]).any(|path| self.has_path(candidates, &package.root, path))
            }
            Method::File => is(&file.name) || is(&file.path.file_name().unwrap_or_default().to_string_lossy()),
            Method::Package => is(&package.name),
            Method::Tag => candidates.graph()[id.0].config.tags().into_iter().any(is),
            Method::Config(path) => {
                let mut keys = path.split('.');
                let top = candidates.graph()[id.0].config.get(keys.next().unwrap_or_default());
                yaml::list(keys.fold(top, |value, key| &value[key])).iter().any(|value| is(&yaml::text(value)))
            }
        }
    }

    fn models(&self, candidates: &Candidates) -> FxHashSet<ModelId> {
        let project = candidates.project;
        let matched: FxHashSet<ModelId> = project.model_ids().filter(|id| self.matches(candidates, *id)).collect();
        if self.up == 0 && self.down == 0 {
            return matched;
        }
        let all = candidates.parents.get_or_init(|| parents_with_snapshots(project, candidates.graph()));
        let mut children = vec![Vec::new(); all.len()];
        for (child, parents) in all.iter().enumerate() {
            parents.iter().for_each(|parent| children[parent.0].push(ModelId(child)));
        }
        let parents = |id: ModelId| all[id.0].clone();
        let below = reach(&matched, self.down, |id| children[id.0].clone());
        let above =
            if self.childrens_parents { reach(&below, usize::MAX, parents) } else { reach(&matched, self.up, parents) };
        above.into_iter().chain(below).filter(|id| id.0 < project.models.len()).collect()
    }
}

fn reach(start: &FxHashSet<ModelId>, steps: usize, next: impl Fn(ModelId) -> Vec<ModelId>) -> FxHashSet<ModelId> {
    let (mut all, mut edge) = (start.clone(), Vec::from_iter(start.iter().copied()));
    for _ in 0..steps {
        edge = edge.into_iter().flat_map(&next).filter(|id| all.insert(*id)).collect();
        if edge.is_empty() {
            break;
        }
    }
    all
}
