//! The DuckDB views.

use super::Table;

pub const VIEWS_HEADER: &str = "-- Written by tfdbg2parquet. From this directory: duckdb -init views.sql\n\n";

/// SQL that defines the views. `source` gives the relation that holds a table's stored rows.
pub fn views(source: impl Fn(Table) -> String) -> String {
    let mut sql = String::from(VIEWS_HEADER);
    for &table in Table::ALL {
        let name = if table == Table::Traces { "stored_traces" } else { table.name() };
        sql += &format!("CREATE OR REPLACE VIEW {name} AS FROM {};\n", source(table));
    }
    sql + "\n" + include_str!("views.sql")
}

/// Makes a path match only itself in a glob.
#[cfg(feature = "python")]
pub fn escape_glob(path: &str) -> String {
    path.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]")
}

/// The relation over the files that match a glob.
pub fn read_parquet(glob: &str) -> String {
    // Otherwise DuckDB takes a `key=value` directory above the output for a column.
    format!("read_parquet('{}', hive_partitioning = false)", glob.replace('\'', "''"))
}
