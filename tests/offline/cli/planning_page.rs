//! The examples of `docs/planning.md`, run as they stand there.

use crate::support::{Files, assert_contains, repository, stdout, wasched};

/// A block marked `title="NAME"` is saved as that file. In a `console` block the first line is run, and the others must
/// be among what it prints.
#[test]
fn each_question_gets_the_answer_that_the_page_shows() {
    let files = Files::new();
    std::os::unix::fs::symlink(repository().join("examples"), files.path("examples")).unwrap();
    let mut commands = Vec::new();
    for block in include_str!("../../../docs/planning.md").split("```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        if let Some(name) = info.split('"').nth(1) {
            files.write(name, body);
            continue;
        }
        let (command, shown) =
            body.strip_prefix("$ wasched ").expect("a block that is saved or run").split_once('\n').unwrap();
        let printed = stdout(wasched().current_dir(files.path("")).args(command.split_whitespace()));
        shown.lines().filter(|line| *line != "...").for_each(|line| assert_contains(&printed, line));
        commands.push(command);
    }
    for question in ["--drain", "--grow", "audit", "--all-pods"] {
        assert!(commands.iter().any(|command| command.contains(question)), "{question}");
    }
}
