//! A run's graphs and ops, in memory.

use std::sync::Arc;

use crate::text::Interner;
use foldhash::HashMap;

use super::dataset::RunTables;
use super::scan::Rows;
use super::site::{Site, UserLine};
use crate::error::Result;
use crate::names;
use crate::tables::Table;

#[derive(Default)]
pub struct Graph {
    pub id: String,
    pub name: String,
    pub outer: Option<usize>,
    pub is_dataset: bool,
    pub ops: Vec<usize>,
}

pub struct Edge {
    pub op: Option<usize>,
    pub name: Box<str>,
    /// `None` for a control edge, and in a saved function.
    pub slot: Option<i32>,
}

pub struct Op {
    pub id: i64,
    pub graph: usize,
    pub name: Box<str>,
    pub op_type: Arc<str>,
    /// A hash of `op_key`.
    pub key: u64,
    pub user: Arc<UserLine>,
    pub forward: Option<usize>,
    pub inputs: Vec<Edge>,
    pub consumers: Vec<usize>,
}

#[derive(Default)]
pub struct Program {
    pub graphs: Vec<Graph>,
    /// In order of their IDs.
    pub ops: Vec<Op>,
    graph_by_id: HashMap<String, usize>,
}

/// Reads the user-line columns of `ops` or `executions`, once for each stack.
#[derive(Default)]
pub struct UserLines(HashMap<Option<i64>, Arc<UserLine>>);

impl UserLines {
    pub const COLUMNS: [&'static str; 5] = ["stack_id", "user_file", "user_line", "user_function", "user_code"];

    pub fn of(&mut self, rows: &Rows) -> Vec<Arc<UserLine>> {
        let (stack_ids, lines) = (rows.ints("stack_id"), rows.ints("user_line"));
        let read = |row| UserLine {
            stack_id: stack_ids(row),
            user_file: rows.text("user_file", row),
            user_line: lines(row),
            user_function: rows.text("user_function", row),
            user_code: rows.text("user_code", row),
        };
        (0..rows.len()).map(|row| self.0.entry(stack_ids(row)).or_insert_with(|| Arc::new(read(row))).clone()).collect()
    }
}

impl Program {
    pub fn load(tables: &RunTables) -> Result<Self> {
        let mut program = Self::default();
        tables.each(Table::Graphs, &[], |rows| {
            let (ids, names, outer_ids) =
                (rows.texts("graph_id"), rows.texts("graph_name"), rows.texts("outer_graph_id"));
            for row in 0..rows.len() {
                let outer = outer_ids(row).map(|id| program.intern(id, None));
                let graph = program.intern(ids(row).unwrap_or_default(), names(row));
                program.graphs[graph].outer = outer;
            }
        })?;
        program.load_ops(tables)?;
        tables.each(Table::OpInputs, &["op_id", "source_name", "source_slot", "source_op_id"], |rows| {
            let (ids, names) = (rows.ints("op_id"), rows.texts("source_name"));
            let (slots, sources) = (rows.ints("source_slot"), rows.ints("source_op_id"));
            for row in 0..rows.len() {
                let Some(consumer) = program.find(ids(row)) else { continue };
                let (op, slot) = (program.find(sources(row)), slots(row).map(|slot| slot as i32));
                program.ops[consumer].inputs.push(Edge { op, name: names(row).unwrap_or_default().into(), slot });
                if let Some(producer) = op.filter(|&op| program.ops[op].consumers.last() != Some(&consumer)) {
                    program.ops[producer].consumers.push(consumer);
                }
            }
        })?;
        for graph in 0..program.graphs.len() {
            let is_dataset = program.lineage(graph).any(|outer| names::is_dataset(&program.graphs[outer].name));
            program.graphs[graph].is_dataset = is_dataset;
        }
        Ok(program)
    }

    fn load_ops(&mut self, tables: &RunTables) -> Result<()> {
        let columns = ["op_id", "graph_id", "graph_name", "op_name", "op_type", "op_key", "forward_op_id"];
        let (mut user_lines, mut types) = (UserLines::default(), Interner::default());
        tables.each(Table::Ops, &[&columns[..], &UserLines::COLUMNS].concat(), |rows| {
            let [graph_ids, graph_names, names, op_types, keys] = [1, 2, 3, 4, 5].map(|at| rows.texts(columns[at]));
            let (ids, forward_ids) = (rows.ints("op_id"), rows.ints("forward_op_id"));
            for (row, user) in user_lines.of(rows).into_iter().enumerate() {
                let graph = self.intern(graph_ids(row).unwrap_or_default(), graph_names(row));
                self.graphs[graph].ops.push(self.ops.len());
                self.ops.push(Op {
                    id: ids(row).unwrap_or_default(),
                    graph,
                    name: names(row).unwrap_or_default().into(),
                    op_type: types.get(op_types(row).unwrap_or_default()),
                    key: crate::ids::key(keys(row).unwrap_or_default().as_bytes()),
                    user,
                    forward: self.find(forward_ids(row)),
                    inputs: Vec::new(),
                    consumers: Vec::new(),
                });
            }
        })
    }

    fn intern(&mut self, id: &str, name: Option<&str>) -> usize {
        let graph = self.graph(id).unwrap_or_else(|| {
            self.graph_by_id.insert(id.into(), self.graphs.len());
            self.graphs.push(Graph { id: id.into(), ..Graph::default() });
            self.graphs.len() - 1
        });
        if let Some(name) = name.filter(|_| self.graphs[graph].name.is_empty()) {
            self.graphs[graph].name = name.into();
        }
        graph
    }

    pub fn graph(&self, id: &str) -> Option<usize> {
        self.graph_by_id.get(id).copied()
    }

    #[inline]
    pub fn find(&self, op_id: Option<i64>) -> Option<usize> {
        let op_id = op_id?;
        // The IDs of the first set are positions.
        let direct = usize::try_from(op_id).ok().filter(|&at| self.ops.get(at).is_some_and(|op| op.id == op_id));
        direct.or_else(|| self.ops.binary_search_by_key(&op_id, |op| op.id).ok())
    }

    /// A graph, and then the graphs around it.
    pub fn lineage(&self, graph: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(graph), |&inner| self.graphs[inner].outer).take(names::MAX_GRAPH_DEPTH)
    }

    pub fn site(&self, op: usize) -> Site {
        let (op, text) = (&self.ops[op], |text: &str| crate::text::stated(text).map(String::from));
        Site {
            op_type: text(&op.op_type),
            op_name: text(&op.name),
            op_id: Some(op.id),
            graph_name: text(&self.graphs[op.graph].name),
            scope: names::scope(&op.name).map(Into::into),
            user: (*op.user).clone(),
            ..Site::default()
        }
    }
}
