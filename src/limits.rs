//! How much input the tool takes. Each is far above real use; `docs/limits.md` lists them.

/// Bytes of a model or macro file.
pub const SQL_FILE_BYTES: u64 = 4 << 20;
/// Bytes of a YAML file.
pub const YAML_FILE_BYTES: u64 = 32 << 20;
/// Values in a YAML file once its aliases are expanded.
pub const YAML_VALUES: usize = 4_000_000;
/// Bytes of evaluated SQL, and of any one Jinja value.
pub const VALUE_BYTES: usize = 16 << 20;
/// Items of a Jinja list or range.
pub const LIST_ITEMS: usize = 100_000;
/// Jinja statements, expressions and loop turns in one evaluation of a model.
pub const JINJA_STEPS: usize = 5_000_000;
/// Macros calling macros.
pub const MACRO_DEPTH: usize = 100;
/// Nesting of Jinja expressions and values.
pub const JINJA_DEPTH: usize = 1_000;
/// Nesting of SQL parentheses and expressions.
pub const SQL_DEPTH: usize = 200;
/// Operands of one chain of SQL operators, other than AND and OR.
pub const SQL_CHAIN: usize = 2_000;
/// Operators and expressions in the plan of one query, with each CTE written out for each of its readers.
pub const PLAN_SIZE: usize = 1_000_000;
/// Models, one upstream of another, that a fact is followed through.
pub const MODEL_DEPTH: usize = 1_000;
/// CTEs and subqueries, one inside or behind another.
pub const FACT_DEPTH: usize = 5_000;
/// Steps taken to follow the facts of one query.
pub const FACT_STEPS: usize = 2_000_000;
/// Bytes of stack for a thread that works on models; enough for every limit above.
pub const STACK_BYTES: usize = 128 << 20;
/// Threads at most, so that their stacks fit in a small address space.
pub const THREADS: usize = 12;
/// Operators and `elif`s in one Jinja template or macro. minijinja's parser and tree recurse on each.
pub const JINJA_OPERATORS: usize = 20_000;
