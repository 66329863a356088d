//! The names that dbt gives a model's Jinja.

use super::{Config, Evaluation, Mode, Model};
use crate::jinja::{Arguments, Callee, Error, FileId, Host, Object, Outcome, Value, hole, holes};
use crate::project::{Globals, Macros, yaml};
use crate::sql::Name;
use serde_json::{Map, Value as Json};

pub(super) struct Context<'p> {
    model: Model<'p>,
    mode: Mode,
    config: &'p Config,
    globals: Globals<'p>,
    seen: Evaluation,
    pub config_calls: Vec<Map<String, Json>>,
    /// It read something that differs between parsing and running.
    pub depends_on_parsing: bool,
    /// It set `enabled` after reading a var that the project leaves to its default.
    pub enabled_by_default_var: bool,
    /// Lookups of `is_incremental`, less calls.
    uncalled: isize,
    results: Vec<(String, Value)>,
}

/// Projects override these, and what they mean to the analysis stays the same.
const INTERCEPTED: [&str; 9] =
    ["is_incremental", "ref", "source", "config", "run_query", "store_result", "load_result", "render", "local_md5"];

fn relation(label: &str) -> Value {
    Value::object("relation", hole(label))
}

impl<'p> Context<'p> {
    pub fn new(model: Model<'p>, mode: Mode, config: &'p Config) -> Self {
        let project = model.project;
        let mut globals = Globals::new(&project.variables, &project.packages, project.model(model.id).package);
        globals.adapter = Some(&model.warehouse.name);
        let (seen, config_calls, results) = Default::default();
        Self {
            model,
            mode,
            config,
            globals,
            seen,
            config_calls,
            depends_on_parsing: false,
            enabled_by_default_var: false,
            uncalled: 0,
            results,
        }
    }

    pub fn finish(self, outcome: Outcome) -> Evaluation {
        Evaluation {
            sql: outcome.text,
            sites: outcome.sites,
            tested: outcome.tested,
            leaves_is_incremental_uncalled: self.uncalled > 0,
            ..self.seen
        }
    }

    fn macros(&self) -> &'p Macros {
        &self.model.project.macros
    }

    fn package_named(&self, name: &str) -> Option<usize> {
        self.model.project.packages.iter().position(|package| package.name == name)
    }

    /// A stand-in comes first, since the real macro may ask the warehouse. dbt_utils once had dbt's own macros.
    fn macro_in(&self, package: &str, name: &str) -> Option<usize> {
        let macros = self.macros();
        let installed = || macros.find(name, Ok(self.package_named(package)?));
        macros
            .find(name, Err(package))
            .or_else(installed)
            .or_else(|| macros.find(name, Err("dbt")).filter(|_| package == "dbt_utils"))
    }

    fn dispatch(&self, arguments: &Arguments) -> Value {
        let text = |place, name| arguments.get(place, name).and_then(Value::as_str).unwrap_or_default();
        let (name, namespace) = (text(0, "macro_name"), text(1, "macro_namespace"));
        let adapter = self.model.warehouse.name.as_str();
        let parent = self.model.warehouse.parent_adapter.as_deref().unwrap_or(adapter);
        let own = self.model.project.model(self.model.id).package;
        let packages = [Some(0), self.package_named(namespace), Some(own)].into_iter().flatten();
        let mut candidates = packages.flat_map(|package| [adapter, parent, "default"].map(|prefix| (package, prefix)));
        let found =
            candidates.find_map(|(package, prefix)| self.macros().find(&format!("{prefix}__{name}"), Ok(package)));
        let found = found.or_else(|| self.macros().find(name, Err(namespace)));
        found.map_or_else(
            || Value::Undefined(Some(format!("{namespace}.{name}").trim_start_matches('.').into())),
            Value::Macro,
        )
    }

    fn reference(&mut self, arguments: &Arguments) -> Result<Value, Error> {
        let project = self.model.project;
        let mut name =
            arguments.positional.last().map_or(Ok(Default::default()), Value::printed)?.string.to_lowercase();
        if let Some(version) = arguments.named("v").or(arguments.named("version")) {
            name = format!("{name}_v{}", version.printed()?.string);
        }
        let mut found = project.model_named(&name);
        if found.is_none()
            && let Ok(Some(declared)) = project.properties.of_model(&Name::new(&name))
            && let Some((_, file)) = &declared.version
            && let Some(version) = project.model_named(file)
        {
            (name, found) = (file.to_string(), Some(version));
        }
        self.seen.refs.extend(found);
        Ok(relation(&if found == Some(self.model.id) { "this:".to_owned() } else { format!("ref:{name}") }))
    }

    fn read_config(&mut self, method: &str, arguments: &Arguments) -> Value {
        let key = arguments.get(0, "name").and_then(Value::as_str).unwrap_or_default();
        self.depends_on_parsing = true;
        self.seen.config_keys_read.push(key.to_owned());
        // While dbt parses, `config.get` gives an empty string.
        if self.mode == Mode::Parse || method == "set" {
            return Value::string("");
        }
        let found = Some(self.config.get(key)).filter(|value| !value.is_null()).or(self.config.get("meta").get(key));
        found.map(Value::from_json).or(arguments.get(1, "default").cloned()).unwrap_or(Value::None)
    }

    fn function(&mut self, name: &str, arguments: Arguments) -> Result<Value, Error> {
        let first = arguments
            .positional
            .first()
            .or(arguments.named.first().map(|(_, value)| value))
            .cloned()
            .unwrap_or(Value::None);
        Ok(match name {
            "is_incremental" => {
                self.uncalled -= 1;
                self.seen.asks_is_incremental = true;
                Value::Bool(self.mode == Mode::Incremental)
            }
            "ref" => self.reference(&arguments)?,
            "source" => {
                let table = arguments.get(1, "table_name").unwrap_or(&Value::None).printed()?.string;
                relation(&format!("source:{}.{table}", first.printed()?.string))
            }
            "config" if self.mode == Mode::Parse => {
                let mut call = Map::new();
                for given in &arguments.positional {
                    match given.to_json()? {
                        Json::Object(map) => call.extend(map),
                        other => drop(call.insert("**".to_owned(), other)),
                    }
                }
                for (key, value) in arguments.named {
                    call.insert(key, value.to_json()?);
                }
                self.enabled_by_default_var |= call.contains_key("enabled") && self.globals.took_a_default;
                self.config_calls.push(call);
                Value::string("")
            }
            "run_query" => {
                self.seen.queries.push(first.printed()?);
                Value::unknown(&format!("query:{}", self.seen.queries.len() - 1), true)
            }
            "store_result" => {
                self.results
                    .push((first.printed()?.string, arguments.get(1, "response").cloned().unwrap_or(Value::None)));
                Value::string("")
            }
            "load_result" => self
                .results
                .iter()
                .rfind(|(name, _)| Some(name.as_str()) == first.as_str())
                .map_or(Value::None, |(_, v)| v.clone()),
            "render" => first,
            "local_md5" => Value::unknown("value:local_md5", true),
            _ => Value::string(""),
        })
    }

    fn adapter(&mut self, method: &str, arguments: &Arguments) -> Result<Value, Error> {
        let first = || arguments.positional.first().unwrap_or(&Value::None).printed().map(|text| text.string);
        let is_own = match method {
            "load_relation" => holes(&first()?).any(|label| label == "this:"),
            "get_relation" => {
                let schema = arguments.get(1, "schema").unwrap_or(&Value::None).printed()?.string;
                holes(&schema).any(|label| label.ends_with("this.schema"))
                    && arguments.get(2, "identifier").and_then(Value::as_str)
                        == Some(&self.config.table_name(self.model))
            }
            _ => false,
        };
        Ok(match method {
            // The table is there in an incremental run. In a full refresh it may be.
            _ if is_own && self.mode == Mode::Incremental => relation("this:"),
            "dispatch" => self.dispatch(arguments),
            "quote" => {
                let quote = if self.model.warehouse.lexicon.double_quoted_strings { '`' } else { '"' };
                Value::string(format!("{quote}{}{quote}", first()?))
            }
            "type" => Value::string(&self.model.warehouse.name),
            "execute" | "add_query" | "drop_relation" | "truncate_relation" | "rename_relation" | "drop_schema" => {
                let verb = if matches!(method, "execute" | "add_query") { "" } else { "drop table " };
                self.seen.queries.push(Value::string(format!("{verb}{}", first()?)).printed()?);
                Value::unknown(&format!("value:adapter.{method}"), true)
            }
            _ => Value::unknown(&format!("value:adapter.{method}"), !is_own),
        })
    }

    fn relation_attribute(&self, relation: &Object, name: &str) -> Value {
        let label = holes(&relation.text).next().unwrap_or_default();
        match (name, label.split_once(':').unwrap_or_default()) {
            ("name" | "identifier" | "table" | "alias", ("this", _)) => {
                Value::string(self.config.table_name(self.model))
            }
            ("name" | "identifier" | "table", (_, table)) => Value::string(table.rsplit('.').next().unwrap_or(table)),
            (_, ("this", _)) => Value::unknown(&format!("value:this.{name}"), true),
            _ => Value::unknown(&format!("value:relation.{name}"), true),
        }
    }
}

impl<'p> Host<'p> for Context<'p> {
    fn global(&mut self, name: &str, file: FileId) -> Option<Value> {
        if INTERCEPTED.contains(&name) {
            self.uncalled += isize::from(name == "is_incremental");
            return Some(Value::object("function", name));
        }
        let (macros, own) = (self.macros(), self.model.project.model(self.model.id).package);
        let owners = [Ok(own), Ok(0), macros.file(file).map_or(Ok(0), |file| file.owner), Err("dbt")];
        Some(match name {
            "this" => relation("this:"),
            "execute" => {
                self.depends_on_parsing = true;
                Value::Bool(self.mode != Mode::Parse)
            }
            "adapter" => Value::object("adapter", ""),
            "model" => Value::object("model", ""),
            "flags" => Value::object("flags", ""),
            "exceptions" => Value::object("exceptions", ""),
            "builtins" | "context" => Value::object("builtins", ""),
            "project_name" => Value::string(&self.model.project.root().name),
            "api" | "graph" | "schema" | "database" | "selected_resources" | "invocation_args_dict" | "results" => {
                Value::unknown(&format!("value:{name}"), true)
            }
            "var" | "env_var" => self.globals.global(name, file)?,
            _ if let Some(id) = owners.into_iter().find_map(|owner| macros.find(name, owner)) => Value::Macro(id),
            _ if self.package_named(name).is_some() || Macros::has_stand_ins_for(name) => {
                Value::object("package", name)
            }
            _ => self.globals.global(name, file)?,
        })
    }

    fn attribute(&mut self, object: &Object, name: &str) -> Value {
        let file = self.model.project.model(self.model.id);
        match (object.kind, name) {
            ("package", "is_incremental") => Value::UNDEFINED,
            ("package", _) => {
                let missing = || Value::Undefined(Some(format!("{}.{name}", object.text).into()));
                self.macro_in(&object.text, name).map_or_else(missing, Value::Macro)
            }
            ("builtins", _) => self.global(name, FileId::OUTERMOST).unwrap_or(Value::UNDEFINED),
            ("relation", _) => self.relation_attribute(object, name),
            ("model", "name") => Value::string(&file.name),
            ("model", "alias") => Value::string(self.config.table_name(self.model)),
            ("model", "config") => Value::object("function", "config"),
            ("model", "package_name") => Value::string(&self.model.project.packages[file.package].name),
            ("model", _) => Value::unknown(&format!("value:model.{name}"), true),
            ("function", "model") => Value::object("model", ""),
            ("function", "get" | "require" | "set" | "meta_get" | "meta_require") => Value::UNDEFINED,
            ("function", _) => {
                self.depends_on_parsing = true;
                self.seen.config_keys_read.push(name.to_owned());
                Value::from_json(self.config.get(name))
            }
            ("flags", "FULL_REFRESH") => {
                self.depends_on_parsing = true;
                Value::Bool(self.mode == Mode::FullRefresh)
            }
            ("flags", "WHICH") => Value::string("run"),
            ("flags", _) => Value::Bool(yaml::is_true(&self.model.project.root().manifest["flags"][name])),
            _ => Host::<'p>::attribute(&mut self.globals, object, name),
        }
    }

    fn call(&mut self, object: &Object, method: Option<&str>, arguments: Arguments) -> Result<Value, Error> {
        match (object.kind, method) {
            ("function", None) => self.function(&object.text, arguments),
            ("function", Some(method)) => Ok(self.read_config(method, &arguments)),
            ("package", Some(name)) => {
                self.uncalled += 1;
                self.function(name, arguments)
            }
            ("builtins", Some("get")) => {
                Ok(self.attribute(object, arguments.get(0, "").and_then(Value::as_str).unwrap_or_default()))
            }
            ("builtins", Some(name)) if INTERCEPTED.contains(&name) => self.function(name, arguments),
            ("adapter", Some(method)) => self.adapter(method, &arguments),
            ("relation", _) => Ok(Value::object("relation", &object.text)),
            ("model", _) => {
                Ok(self.attribute(object, arguments.get(0, "").and_then(Value::as_str).unwrap_or_default()))
            }
            // A guessed condition can lead here, and a real run that does stops with dbt's own error.
            ("exceptions", _) => Ok(Value::string("")),
            ("global", _) => {
                let value = Host::<'p>::call(&mut self.globals, object, method, arguments)?;
                let named = value.as_str().into_iter().flat_map(holes).filter_map(|label| label.strip_prefix("ref:"));
                self.seen.refs.extend(named.filter_map(|name| self.model.project.model_named(name)));
                Ok(value)
            }
            _ => Ok(Value::unknown(&format!("value:{}", object.kind), true)),
        }
    }

    fn callee(&mut self, id: usize) -> Result<Callee<'p>, Error> {
        let (file, place) = self.macros().place(id);
        let edited = self.model.edited_macros.iter().find(|(edited, _)| *edited == file).map(|(_, file)| file);
        let found = edited.or(self.macros().file(file)).and_then(|found| Some((found.definitions.get(place)?, found)));
        let (definition, found) = found.ok_or_else(|| Error::new("a macro is missing from its file"))?;
        Ok(Callee { template: definition.template(&found.source.text)?, file })
    }

    fn settings_read(&self) -> usize {
        self.globals.settings_read
    }

    fn unseal(&self, label: &str) -> Option<String> {
        Host::<'p>::unseal(&self.globals, label)
    }
}
