//! What dbt gives to all Jinja, in YAML as well as in models: `var`, `env_var` and `target`.

use super::{Package, environment, yaml};
use crate::jinja::{self, Arguments, Callee, Error, FileId, Host, Object, Template, Value};
use serde_json::{Map, Value as Json};

pub type Variables = Map<String, Json>;

pub struct Globals<'p> {
    variables: &'p Variables,
    packages: &'p [Package],
    /// The package whose variables are in scope.
    package: usize,
    /// `target.type`.
    pub adapter: Option<&'p str>,
    pub settings_read: usize,
    /// A var was not set, and its default was used.
    pub took_a_default: bool,
    /// It evaluates a name that is only looked up, and so may read the environment as text.
    is_lookup: bool,
    /// The first condition of each rendered string goes the less likely way.
    pub flips: bool,
    pub met_condition: bool,
    depth: usize,
}

impl<'p> Globals<'p> {
    pub fn new(variables: &'p Variables, packages: &'p [Package], package: usize) -> Self {
        Self {
            variables,
            packages,
            package,
            adapter: None,
            settings_read: 0,
            took_a_default: false,
            is_lookup: false,
            flips: false,
            met_condition: false,
            depth: 0,
        }
    }

    /// For the name of a folder or a profile, which must never be shown.
    pub(super) fn for_lookup(self) -> Self {
        Self { is_lookup: true, ..self }
    }

    /// Evaluates the Jinja in each string. What cannot be evaluated becomes a hole.
    pub fn render(&mut self, value: &Json) -> Json {
        match value {
            Json::String(text) if text.contains("{{") || text.contains("{%") => {
                self.depth += 1;
                let template = Template::shared(text.trim()).ok().filter(|_| self.depth < 20);
                let outcome = template.and_then(|template| {
                    let likely = jinja::evaluate(&template, self, &[]).ok()?;
                    self.met_condition |= !likely.sites.is_empty();
                    match likely.sites.first().filter(|_| self.flips) {
                        Some(site) => jinja::evaluate(&template, self, &[*site]).ok(),
                        None => Some(likely),
                    }
                });
                self.depth -= 1;
                match outcome {
                    Some(outcome) => {
                        outcome.value.and_then(|value| value.to_json().ok()).unwrap_or(outcome.text.string.into())
                    }
                    None => jinja::hole("value:yaml").into(),
                }
            }
            Json::Array(items) => items.iter().map(|item| self.render(item)).collect(),
            Json::Object(map) => map.iter().map(|(key, value)| (key.clone(), self.render(value))).collect(),
            other => other.clone(),
        }
    }

    pub fn render_text(&mut self, value: &Json) -> String {
        yaml::text(&self.render(value))
    }

    /// In dbt's order: the command line, the root project for this package, the root project, the package.
    pub fn variable(&self, name: &str) -> Option<&'p Json> {
        let scopes = |owner: usize| {
            let (all, scope) = (&self.packages.get(owner)?.manifest["vars"], &self.packages[self.package].name);
            all[scope].get(name).or(all.get(name))
        };
        self.variables.get(name).or_else(|| scopes(0)).or_else(|| scopes(self.package))
    }
}

impl<'t> Host<'t> for Globals<'_> {
    fn global(&mut self, name: &str, _: FileId) -> Option<Value> {
        Some(match name {
            "var" | "env_var" | "target" | "fromjson" | "tojson" | "fromyaml" | "zip" | "set" | "log" | "print" => {
                Value::object("global", name)
            }
            // In a var, which dbt renders where a model reads it.
            "ref" | "source" => Value::object("global", name),
            "run_started_at" => Value::unknown("clock:run_started_at", true),
            "invocation_id" | "thread_id" => Value::unknown("random:invocation_id", true),
            "modules" => Value::unknown("clock:modules", true),
            "dbt_version" => Value::string("1.11.0"),
            _ => return None,
        })
    }

    fn attribute(&mut self, object: &Object, name: &str) -> Value {
        match (object.text.as_str(), name, self.adapter) {
            ("target", "type", Some(adapter)) => Value::string(adapter),
            ("target", ..) => Value::unknown(&format!("value:target.{name}"), true),
            _ => Value::UNDEFINED,
        }
    }

    fn call(&mut self, object: &Object, method: Option<&str>, arguments: Arguments) -> Result<Value, Error> {
        let first = arguments.positional.first().unwrap_or(&Value::None);
        let name = first.as_str().unwrap_or_default();
        self.settings_read += usize::from(matches!(object.text.as_str(), "var" | "env_var"));
        Ok(match (object.text.as_str(), method) {
            ("var", Some(_)) => Value::Bool(self.variable(name).is_some()),
            ("var", None) => match (self.variable(name), arguments.get(1, "default")) {
                (Some(value), _) => Value::from_json(&self.render(value)),
                (None, Some(default)) => {
                    self.took_a_default = true;
                    default.clone()
                }
                (None, None) => Value::unknown(&format!("var:{name}"), true),
            },
            ("env_var", _) => match environment::read(name).filter(|_| self.is_lookup) {
                Some(text) => Value::string(text),
                None => environment::sealed(name, arguments.get(1, "default")),
            },
            ("target", _) => self.attribute(object, name),
            ("ref" | "source", _) => {
                let printed = arguments.positional.iter().map(|part| Ok(part.printed()?.string));
                let parts = printed.collect::<Result<Vec<_>, Error>>()?;
                Value::string(jinja::hole(&match (object.text.as_str(), &parts[..]) {
                    ("ref", [.., name]) if arguments.named.is_empty() => format!("ref:{}", name.to_lowercase()),
                    ("source", [source, table]) => format!("source:{source}.{table}"),
                    _ => "value:yaml".to_owned(),
                }))
            }
            ("log" | "print", _) => Value::string(""),
            _ if matches!(first, Value::Unknown(_)) => first.clone(),
            ("fromjson" | "fromyaml", _) => yaml::parse(name).map_or(Value::None, |json| Value::from_json(&json)),
            ("tojson", _) => Value::string(first.to_json()?.to_string()),
            ("zip", _) => {
                let lists: Vec<_> = arguments.positional.iter().map(Value::items).collect::<Result<_, _>>()?;
                let places = 0..lists.iter().map(Vec::len).min().unwrap_or(0);
                Value::list(
                    places.map(|place| Value::tuple(lists.iter().map(|list| list[place].clone()).collect())).collect(),
                )
            }
            _ => Value::list(first.items().unwrap_or_default()),
        })
    }

    fn callee(&mut self, _: usize) -> Result<Callee<'t>, Error> {
        Err(Error::new("YAML cannot call macros"))
    }

    fn settings_read(&self) -> usize {
        self.settings_read
    }

    fn unseal(&self, label: &str) -> Option<String> {
        environment::unseal(label)
    }
}
