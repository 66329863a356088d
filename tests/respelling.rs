//! Whitespace, comments, keyword case and line ends do not change a plan.

mod sandbox;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sandbox::Sandbox;

/// Each `_` between words may become any gap, and each word in capitals is a keyword.
const MODELS: [(&str, &str); 6] = [
    (
        "'id'",
        "SELECT _ id _ , _ updated_at _ , _ amount _ FROM _ t _ {% if is_incremental() %} _ WHERE _ updated_at _ > _ ( _ SELECT _ MAX _ ( _ updated_at _ ) _ FROM _ {{ this }} _ ) _ {% endif %} _ ",
    ),
    (
        "'id'",
        "WITH _ s _ AS _ ( _ SELECT _ * _ FROM _ t _ WHERE _ kind _ = _ 1 _ {% if is_incremental() %} _ AND _ updated_at _ >= _ ( _ SELECT _ MAX _ ( _ updated_at _ ) _ FROM _ {{ this }} _ ) _ {% endif %} _ ) _ SELECT _ * _ FROM _ s _ ORDER _ BY _ id _ ",
    ),
    (
        "['id', 'b']",
        "SELECT _ id _ , _ NULLIF _ ( _ c _ , _ 0 _ ) _ AS _ b _ , _ updated_at _ FROM _ t _ {% if is_incremental() %} _ WHERE _ updated_at _ > _ ( _ SELECT _ MAX _ ( _ updated_at _ ) _ FROM _ {{ this }} _ ) _ {% endif %} _ ",
    ),
    (
        "'d'",
        "SELECT _ CAST _ ( _ paid_at _ AS _ DATE _ ) _ AS _ d _ , _ COUNT _ ( _ * _ ) _ AS _ n _ , _ MAX _ ( _ paid_at _ ) _ AS _ last_at _ FROM _ t _ {% if is_incremental() %} _ WHERE _ paid_at _ > _ ( _ SELECT _ MAX _ ( _ last_at _ ) _ FROM _ {{ this }} _ ) _ {% endif %} _ GROUP _ BY _ 1 _ ",
    ),
    (
        "'user_id'",
        "SELECT _ user_id _ , _ SUM _ ( _ amount _ ) _ AS _ total _ , _ MAX _ ( _ paid_at _ ) _ AS _ last_at _ FROM _ t _ {% if is_incremental() %} _ WHERE _ paid_at _ > _ ( _ SELECT _ MAX _ ( _ last_at _ ) _ FROM _ {{ this }} _ ) _ {% endif %} _ GROUP _ BY _ user_id _ ",
    ),
    (
        "'id'",
        "SELECT _ id _ , _ updated_at _ , _ CURRENT_TIMESTAMP _ AS _ built_at _ FROM _ t _ {% if is_incremental() %} _ WHERE _ updated_at _ > _ ( _ SELECT _ MAX _ ( _ updated_at _ ) _ FROM _ {{ this }} _ ) _ {% endif %} _ ",
    ),
];
const GAPS: [&str; 9] =
    [" ", " ", " ", "\n", "\n\t", "\n\n    ", " -- it's (a) note\n", " /* é, \n ) */ ", " {# where #} "];

fn model(key: &str, body: &str, gaps: &[usize], is_lower: bool, is_crlf: bool) -> String {
    let body: String =
        body.split(" _ ").zip(gaps.iter().cycle()).map(|(word, gap)| format!("{word}{}", GAPS[*gap])).collect();
    let text =
        format!("{{{{ config(materialized='incremental', incremental_strategy='merge', unique_key={key}) }}}}\n{body}");
    (if is_lower { text.to_lowercase() } else { text }).replace('\n', if is_crlf { "\r\n" } else { "\n" })
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 200, ..Config::default() })]

    #[test]
    fn a_respelt_model_gets_the_same_plan(
        gaps in prop::collection::vec(0..GAPS.len(), 1..50),
        is_lower: bool,
        is_crlf: bool,
        warehouse in prop::sample::select(vec!["duckdb", "postgres", "snowflake"]),
    ) {
        let sandbox = Sandbox::new([("dbt_project.yml", "name: shop\n")]);
        for (place, (key, body)) in MODELS.iter().enumerate() {
            sandbox.write(&format!("models/m{place}_plain.sql"), model(key, body, &[0], false, false));
            sandbox.write(&format!("models/m{place}_respelt.sql"), model(key, body, &gaps, is_lower, is_crlf));
        }
        let models = sandbox.run(&["check", "--format", "json", "--warehouse", warehouse]).exits(1).models();
        let plan = |model: &serde_json::Value| {
            let findings = model["findings"].as_array().unwrap().iter();
            findings.map(|finding| format!("{} {} {}", finding["rule"], finding["fix"], finding["held_back"])).collect::<std::collections::BTreeSet<_>>()
        };
        for pair in models.chunks(2) {
            prop_assert!(plan(&pair[0]).iter().any(|finding| finding.contains("\"safe\"")));
            prop_assert_eq!(plan(&pair[0]), plan(&pair[1]), "{}", &sandbox.files()[pair[1]["path"].as_str().unwrap()]);
        }
        sandbox.run(&["fix", "--warehouse", warehouse]).exits(0);
        sandbox.run(&["check", "--warehouse", warehouse]).exits(0);
    }
}

#[test]
fn a_carriage_return_alone_ends_a_comment() {
    let sandbox = Sandbox::with_models(&[]);
    sandbox.write("models/orders.sql", sandbox::ORDERS.replace('\n', "\r"));
    sandbox.run(&["check"]).exits(1);
    sandbox.run(&["fix"]).exits(0);
    assert!(sandbox.files()["models/orders.sql"].contains("qualify"));
    sandbox.run(&["check"]).exits(0);
}
