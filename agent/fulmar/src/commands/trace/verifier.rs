//! `fulmar trace --verifier`: what each BPF program costs this kernel's verifier.

use std::io::{self, Write};

use anyhow::ensure;
use fulmar_dataplane::verifier::{self, Outcome, Verdict};

use crate::output;

/// How much of a refusal's log is shown. Its end names the instruction and the rule.
const LOG_LINES: usize = 20;

pub fn report(json: bool) -> anyhow::Result<()> {
    let programs = verifier::verify_all()?;
    let refused: Vec<_> =
        programs.iter().filter(|program| matches!(program.outcome, Outcome::Refused { .. })).collect();
    if json {
        output::json(&serde_json::json!({"version": 1, "programs": programs}))?;
    } else {
        output::table(["PROGRAM", "INSTRUCTIONS", "STACK BYTES"], programs.iter().map(row))?;
        for Verdict { name, log, .. } in &refused {
            let lines: Vec<_> = log.lines().collect();
            writeln!(io::stdout(), "\n{name}:\n{}", lines[lines.len().saturating_sub(LOG_LINES)..].join("\n"))?;
        }
    }
    let names: Vec<_> = refused.iter().map(|program| program.name.as_str()).collect();
    ensure!(names.is_empty(), "the kernel refuses {}; --json prints the verifier's whole log", names.join(", "));
    Ok(())
}

fn row(program: &Verdict) -> [String; 3] {
    let (instructions, stack_bytes) = match &program.outcome {
        Outcome::Accepted { instructions, stack_bytes } => (instructions.to_string(), *stack_bytes),
        Outcome::Refused { error } => (format!("refused: {error}"), None),
    };
    [program.name.clone(), instructions, output::or_dash(stack_bytes)]
}
