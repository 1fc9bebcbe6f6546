//! What TensorFlow's names say.

/// One entry of an op's `input_names`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Input<'a> {
    pub op_name: &'a str,
    /// `None` for a control edge, and where the input does not give the slot.
    pub slot: Option<i32>,
}

impl<'a> Input<'a> {
    /// Reads `op:slot`, `op` or `^op`. A saved function says `op:output:index`, whose slot depends on the op's type.
    pub fn parse(name: &'a str) -> Self {
        if let Some(op_name) = name.strip_prefix('^') {
            return Self { op_name, slot: None };
        }
        match name.rsplit_once(':').and_then(|(op_name, slot)| Some((op_name, slot.parse().ok()?))) {
            Some((rest, slot)) => match rest.split_once(':') {
                Some((op_name, _)) => Self { op_name, slot: None },
                None => Self { op_name: rest, slot: Some(slot) },
            },
            None => Self { op_name: name, slot: Some(0) },
        }
    }
}

/// Deeper nesting than this is a cycle.
pub const MAX_GRAPH_DEPTH: usize = 64;

/// Whether a graph runs in an input pipeline, on threads of its own.
pub fn is_dataset(graph_name: &str) -> bool {
    graph_name.starts_with("Dataset_")
}

/// An op's name up to its last slash.
pub fn scope(op_name: &str) -> Option<&str> {
    op_name.rsplit_once('/').map(|(scope, _)| scope).filter(|scope| !scope.is_empty())
}

fn is_counter(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

/// `while_body_12_grad_34` becomes `while_body_grad`.
pub fn without_counters(name: &str) -> String {
    let words = name.split('_').enumerate().filter(|(at, word)| *at == 0 || !is_counter(word));
    words.map(|(_, word)| word).collect::<Vec<_>>().join("_")
}

/// `dense_3` becomes `dense`.
pub fn without_last_counter(name: &str) -> &str {
    name.rsplit_once('_').filter(|(_, last)| is_counter(last)).map_or(name, |(rest, _)| rest)
}

/// A session runs a fed placeholder `x` as `_arg_x_<slot>_<position>`.
pub fn before_feeding(op_name: &str) -> &str {
    op_name.strip_prefix("_arg_").map_or(op_name, |fed| without_last_counter(without_last_counter(fed)))
}

/// The name of the graph that an execution's `op_type` calls, if it is a function.
pub fn called_graph(op_type: &str) -> Option<&str> {
    let name = op_type.strip_prefix("__inference_").or(op_type.strip_prefix("__forward_"))?;
    Some(without_last_counter(name))
}

/// The name under which calls of a graph are counted.
pub fn function_name(graph_name: &str) -> &str {
    if graph_name.starts_with("__backward_") { without_last_counter(graph_name) } else { graph_name }
}

/// The name of the graph that a backward function, or a loop's or branch's gradient, differentiates.
pub fn forward_graph(graph_name: &str) -> Option<&str> {
    let name = without_last_counter(graph_name);
    name.strip_prefix("__backward_").or(name.strip_suffix("_grad").map(|name| name.trim_end_matches("_rewritten")))
}

/// The function through which a tape calls each registered gradient function.
pub const GRADIENT_DISPATCHER: &str = "_gradient_function";

/// Makes the gradient function `_SelectGradV2` equal the op type `SelectV2`, and `_AddGrad` equal `AddV2`.
pub fn op_family(name: &str) -> String {
    let name = name.trim_start_matches('_').replacen("Grad", "", 1);
    let versioned = name.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('V');
    versioned.unwrap_or(&name).to_ascii_lowercase()
}

/// Whether an op that has no record, and so is known only by this name, calls a function.
pub fn is_call(op_name: &str) -> bool {
    without_last_counter(op_name).ends_with("PartitionedCall")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inputs_split_into_op_and_slot() {
        let parse = |name| (Input::parse(name).op_name, Input::parse(name).slot);
        assert_eq!(
            ["a/b:2", "a", "^a", "a:z:0"].map(parse),
            [("a/b", Some(2)), ("a", Some(0)), ("a", None), ("a", None)]
        );
    }

    #[test]
    fn functions_lose_only_tensorflows_counters() {
        let function = |op_type| called_graph(op_type).map(function_name);
        assert_eq!(function("__inference_step_2_123"), Some("step_2"));
        assert_eq!(function("__inference___backward_f_12_34"), Some("__backward_f"));
        assert_eq!(function("MatMul"), None);
        assert_eq!(without_counters("while_body_12_grad_34"), "while_body_grad");
    }
}
