//! What comes with the binary: completions, schemas, help, and the files that deploy it.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Run, Scratch, project_path, siding};

#[test]
fn bash_completes_commands_and_their_options() {
    let script = siding(["completions", "bash"]).finish().success().stdout;
    let complete = |words: &str| {
        let ask = format!(
            "COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _siding siding \"${{COMP_WORDS[-1]}}\" ''"
        );
        let session = format!("{script}\n{ask}; echo \"${{COMPREPLY[*]}}\"");
        Command::new("bash").start_with_input(session.as_bytes()).wait().success().stdout
    };
    assert_eq!(complete("siding summ"), "summarize\n");
    assert_eq!(complete("siding replay --supers"), "--superseded\n");
}

#[test]
fn every_command_has_an_example_in_its_help() {
    let help = siding(["--help"]).finish().success().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names: Vec<_> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(names.contains(&"replay"), "{help}");
    for name in names.into_iter().filter(|name| !["", "help"].contains(name)) {
        let help = siding([name, "--help"]).finish().success().stdout;
        assert!(help.split_once("Example").is_some_and(|(_, rest)| rest.contains(&format!("siding {name}"))), "{help}");
    }
}

fn schema(kind: &str) -> jsonschema::Validator {
    jsonschema::validator_for(&siding(["schema", kind]).finish().success().json()).unwrap()
}

#[track_caller]
fn assert_fits(schema: &jsonschema::Validator, yaml: &str) {
    let file: Value = serde_saphyr::from_str(yaml).unwrap();
    assert_eq!(schema.validate(&file).map_err(|error| error.to_string()), Ok(()), "{yaml}");
}

#[test]
fn the_pipelines_that_we_ship_or_show_fit_the_schema_and_load() {
    let (schema, files) = (schema("pipeline"), Scratch::new());
    let read = |path: &str| fs::read_to_string(project_path(path)).unwrap();
    ["examples/repayments.yaml", "examples/carrier-events.yaml"]
        .iter()
        .for_each(|path| assert_fits(&schema, &read(path)));

    let docs = read("docs/migrating.md") + &read("docs/install.md");
    let shown = docs.split("```yaml\n").skip(1).map(|block| block.split("```").next().unwrap().to_owned());
    for pipeline in shown.chain([read("deploy/kubernetes/pipeline.yaml")]) {
        assert_fits(&schema, &pipeline);
        let report = siding(["check", "--offline", "--json", &files.write("pipeline.yaml", &pipeline)]).finish();
        assert!(report.json()["topics"].is_array(), "{report}");
    }
}

#[test]
fn the_schemas_take_variables_and_refuse_mistakes() {
    let (pipeline, watch) = (schema("pipeline"), schema("watch"));
    let with = |source: Value, attempts: Value| json!({"name": "n", "source": source, "sink": "stdout", "retry": {"attempts": attempts}});
    assert!(pipeline.is_valid(&with(json!({"topics": ["t"], "order": "${ORDER:key}"}), json!("${ATTEMPTS}"))));
    assert!(!pipeline.is_valid(&with(json!({"topics": ["t"], "order": "keys"}), json!(3))));
    assert!(!pipeline.is_valid(&with(json!({"topics": ["t"], "grup": "g"}), json!(3))));
    assert!(!pipeline.is_valid(&with(json!({"topics": ["t"]}), json!("three"))));

    assert_fits(&watch, &fs::read_to_string(project_path("deploy/kubernetes/watch.yaml")).unwrap());
    assert_fits(&watch, "dead_letters: [{topic: t.dlq, source: t, labels: {team: a}}]\ngroups: {exclude: [test-*]}");
    assert!(!watch.is_valid(&json!({"dead_letters": [{"source": "t"}]})));
}
