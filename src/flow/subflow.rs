//! The `flow` step, whose file is compiled with the flow that calls it.

use std::path::Path;
use std::sync::Arc;

use super::body::WrittenBody;
use super::compiler::Compiler;
use super::names::record_of;
use super::{Body, Expr, Input, Plan, Subflow, paths, top};
use crate::steps::{Field, Shape, is_template};
use crate::yaml::{Entry, Node};

const DEEPEST: usize = 16;

impl Compiler<'_> {
    pub fn subflow(&mut self, head: &Entry, beside: &[&Entry]) -> WrittenBody {
        const KEYS: [&str; 2] = ["file", "inputs"];
        let shape = record_of([("file".into(), Shape::Path), ("inputs".into(), Shape::Any)]);
        let long = self.long_form(&shape, &[], head, beside);
        for entry in long.entries().into_iter().flatten().filter(|entry| !KEYS.contains(&entry.key.as_str())) {
            self.unknown_key(entry, KEYS);
        }
        let Some(plan) = self.called_plan(long.get("file").unwrap_or(&Node::null(head.key_span.clone()))) else {
            return WrittenBody::unknown(&head.key_span);
        };
        let field = |input: &Input| Field {
            name: input.name.clone(),
            shape: input.kind.shape(),
            required: input.default.is_none(),
        };
        let fields: Vec<Field> = plan.inputs.iter().map(field).collect();
        let inputs = match long.get("inputs") {
            Some(given) if !given.is_null() => self.value(given, &Shape::Record(fields)),
            _ => self.record(&[], &fields, &head.key_span),
        };
        let output = match &plan.outputs {
            Some(Expr::Record(outputs)) => record_of(outputs.iter().map(|(name, _, _)| (name.clone(), Shape::Any))),
            _ => record_of([]),
        };
        self.subflows.push(plan.clone());
        WrittenBody::new(Body::Flow(Subflow { plan, inputs }), &head.key_span, output)
    }

    pub fn called_plan(&mut self, node: &Node) -> Option<Arc<Plan>> {
        let written = self.text(Some(node))?;
        let path = paths::absolute(&written, &self.source.dir);
        let file = path.canonicalize().unwrap_or(path);
        let refusal = if self.is_call {
            "a `flow` step can only be written in a flow".into()
        } else if is_template(&written) {
            "a subflow is checked before the run starts, so its file cannot be a template".into()
        } else if let Some(first) = self.files.open.iter().position(|open| *open == file) {
            let names = self.files.open[first..]
                .iter()
                .chain([&file])
                .map(|file| file.file_name().unwrap_or_default().to_string_lossy());
            format!("a cycle of flows: {}", names.collect::<Vec<_>>().join(" → "))
        } else if self.files.open.len() > DEEPEST {
            format!("subflows are nested deeper than the limit of {DEEPEST}")
        } else if let Some(known) = self.files.compiled.get(&file) {
            return known.clone();
        } else {
            let name = Path::new(&self.source.name).with_file_name(&written);
            let compiled = top::compile_file(&file, &name.to_string_lossy(), self.files);
            let plan = compiled
                .map_err(|mistakes| mistakes.0.into_iter().for_each(|mistake| self.report(&node.span, mistake)))
                .ok();
            self.files.compiled.insert(file, plan.clone());
            return plan;
        };
        self.mistake(&node.span, refusal, None);
        None
    }
}
