//! Where something happened.

use std::fmt;

use serde::Serialize;

/// A stack, and the innermost line of the user's code on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct UserLine {
    /// The rows in `stacks`.
    pub stack_id: Option<i64>,
    /// The file.
    pub user_file: Option<String>,
    /// The line, from 1.
    pub user_line: Option<i64>,
    /// The Python function.
    pub user_function: Option<String>,
    /// The line's text.
    pub user_code: Option<String>,
}

impl UserLine {
    /// `file:line`.
    pub(crate) fn place(&self) -> Option<String> {
        Some(format!("{}:{}", self.user_file.as_ref()?, self.user_line?))
    }
}

/// An op of a graph, in one call or in none, or an eager op.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Site {
    /// The op's type.
    pub op_type: Option<String>,
    /// Its name in its graph. An eager op has none.
    pub op_name: Option<String>,
    /// Its row in `ops`.
    pub op_id: Option<i64>,
    /// The name of its graph.
    pub graph_name: Option<String>,
    /// Its name scope, which is usually the layer.
    pub scope: Option<String>,
    /// The top-level function that was running, if its window holds that call alone.
    pub tf_function: Option<String>,
    /// Which call of that function it was, from 0.
    pub call: Option<i64>,
    /// The set that holds the record.
    pub file_set: Option<i64>,
    /// The row in `traces`.
    pub trace_index: Option<i64>,
    /// The row in `executions`, for an eager op.
    pub execution_index: Option<i64>,
    /// The line that made the op.
    #[serde(flatten)]
    pub user: UserLine,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.op_type.as_deref().unwrap_or("an op of unknown type"))?;
        if let Some(name) = self.op_name.as_ref().filter(|name| Some(*name) != self.op_type.as_ref()) {
            write!(f, " {name:?}")?;
        }
        match (&self.tf_function, self.call, self.execution_index) {
            (Some(function), Some(call), _) => write!(f, " in call {call} of {function}"),
            (_, _, Some(index)) => write!(f, " (eager execution {index})"),
            _ => self.graph_name.iter().try_for_each(|graph| write!(f, " in {graph}")),
        }
    }
}
