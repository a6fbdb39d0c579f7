//! The pipeline files in the docs and in examples/ load.

use std::fs;

use siding_pipeline::Definition;
use siding_pipeline::yaml::Document;

use crate::support::project_path;

/// What an example that shows only some keys leaves out.
const REQUIRED: [&str; 3] = ["name: example", "source: {topics: [events]}", "sink: stdout"];
/// A block of YAML with one of these at its top level is a pipeline file, or a part of one.
const OWN_KEYS: [&str; 6] = ["source:", "decode:", "steps:", "sink:", "retry:", "dead_letter:"];

fn files_in(folder: &str, extension: &str) -> impl Iterator<Item = std::path::PathBuf> {
    let paths = fs::read_dir(project_path(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(move |path| path.extension().is_some_and(|it| it == extension))
}

/// Relative paths start in examples/.
fn load(yaml: &str) -> Result<(), String> {
    // Variables without a default stand for secrets.
    let lookup = |name: &str| yaml.contains(&format!("${{{name}}}")).then(|| "secret".to_owned());
    let document = Document::with_variables(project_path("examples/example.yaml"), yaml, &lookup);
    document.and_then(Definition::new).map(drop).map_err(|error| error.to_string())
}

#[test]
fn every_pipeline_in_the_docs_loads() {
    let mut loaded = 0;
    for page in files_in("docs", "md").chain(files_in("", "md")) {
        let text = fs::read_to_string(&page).unwrap();
        for block in text.split("```yaml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0) {
            let has = |key: &str| block.lines().any(|line| line.starts_with(key));
            if OWN_KEYS.into_iter().any(has) {
                let missing = REQUIRED.into_iter().filter(|line| !has(line.split(' ').next().unwrap()));
                let yaml = missing.fold(block.to_owned(), |yaml, line| format!("{yaml}\n{line}"));
                // Such a file is the reader's own. All else about the block has been checked by then.
                let problem = load(&yaml).err().filter(|problem| !problem.contains("No such file"));
                assert_eq!(problem, None, "{}", page.display());
                loaded += 1;
            }
        }
    }
    assert!(loaded >= 5, "found only {loaded} examples");
}

#[test]
fn every_example_loads() {
    let texts = files_in("examples", "yaml").map(|path| fs::read_to_string(path).unwrap());
    let pipelines: Vec<_> = texts.filter(|text| text.contains("\nsink:")).collect();
    assert!(!pipelines.is_empty());
    pipelines.iter().for_each(|yaml| assert_eq!(load(yaml), Ok(())));
}
