//! The examples of `docs/planning.md`, run as they stand there.

use crate::page::{Reader, shell};

#[test]
fn each_question_gets_the_answer_that_the_page_shows() {
    let commands = Reader::new().follow(include_str!("../../../docs/planning.md"), |directory| shell(directory, &[]));
    for question in ["--drain", "--grow", "audit", "--all-pods"] {
        assert!(commands.iter().any(|command| command.contains(question)), "{question}");
    }
}
