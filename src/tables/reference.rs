//! Generates `docs/tables.md` from the declarations, and checks that it is current.

use arrow_schema::DataType;

use super::{FORMAT_VERSION, Table};
use crate::normalize::problems::Kind;

fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Utf8 => "string".into(),
        DataType::Timestamp(..) => "timestamp".into(),
        DataType::List(item) => format!("list of {}", type_name(item.data_type())),
        other => other.to_string().to_lowercase(),
    }
}

/// The content of `docs/tables.md`.
fn reference_page() -> String {
    let mut page = format!(
        "<!-- Generated from src/tables. To refresh it: UPDATE_DOCS=1 cargo test reference_page -->\n\
         # Tables\n\n\
         Format version {FORMAT_VERSION}. Null means that the dump does not say; `?` marks a column that can be null.\n\
         Times are UTC, in microseconds. Integer IDs are unique within a run, below 2^53, and keep their value as the\n\
         dump grows, so join on `run_id` too. Rows are in file order.\n"
    );
    for table in Table::ALL {
        let doc = table.description();
        page += &format!("\n## {}\n\n{doc}\n\n| Column | Type | Meaning |\n|---|---|---|\n", table.name());
        for column in table.columns() {
            let (kind, mark) = (type_name(&column.data_type), if column.nullable { "?" } else { "" });
            page += &format!("| `{}` | {kind}{mark} | {} |\n", column.name, column.doc.trim());
        }
    }
    page += "\n| Kind | Severity | Meaning |\n|---|---|---|\n";
    for kind in Kind::ALL {
        page += &format!("| `{}` | {} | {} |\n", kind.name(), kind.severity().name(), kind.doc().trim());
    }
    page
}

#[test]
fn reference_page_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tables.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, reference_page()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == reference_page(), "run with UPDATE_DOCS=1");
}
