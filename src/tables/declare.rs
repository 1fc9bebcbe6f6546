//! The macro that declares rows.

/// Declares structs whose fields are columns, each with its builder.
///
/// `struct Row<'a> by Builder in Table { … }` is a table's row; without `in`, it is a group of columns that
/// takes the place of a field in other rows. `=> Storage` after a field picks its encoding.
macro_rules! columns {
    ($(
        $(#[doc = $doc:literal])+
        struct $row:ident $(<$life:lifetime>)? by $builder:ident $(in $table:ident)? {
            $($(#[doc = $field_doc:literal])* $field:ident: $cells:ty $(=> $storage:ident)?,)*
        }
    )*) => {$(
        $(#[doc = $doc])+
        pub struct $row $(<$life>)? {
            $($(#[doc = $field_doc])* pub $field: $cells,)*
        }

        #[derive(Default)]
        pub struct $builder $(<$life>)? {
            $(pub $field: <$cells as $crate::tables::cells::Cells>::Builder,)*
        }

        impl $(<$life>)? $crate::tables::cells::Cells for $row $(<$life>)? {
            type Builder = columns!(@static $builder $($life)?);

            fn describe(outer: $crate::tables::Column, columns: &mut Vec<$crate::tables::Column>) {
                $(
                    let storage = [$($crate::tables::Storage::$storage,)? $crate::tables::Storage::Repeating][0];
                    let (name, doc) = (stringify!($field), concat!($($field_doc),*));
                    let column = $crate::tables::Column { name, doc, storage, ..outer.clone() };
                    <$cells as $crate::tables::cells::Cells>::describe(column, columns);
                )*
            }

            #[inline(always)]
            fn push(self, builder: &mut Self::Builder) {
                $($crate::tables::cells::Cells::push(self.$field, &mut builder.$field);)*
            }
        }

        impl $(<$life>)? $crate::tables::cells::Builder for $builder $(<$life>)? {
            fn push_nulls(&mut self, count: usize) {
                $($crate::tables::cells::Builder::push_nulls(&mut self.$field, count);)*
            }

            fn finish(self, arrays: &mut Vec<arrow_array::ArrayRef>) {
                $($crate::tables::cells::Builder::finish(self.$field, arrays);)*
            }
        }

        columns!(@row $row [$($table)?] concat!($($doc),+));
    )*};
    (@static $builder:ident) => { $builder };
    (@static $builder:ident $life:lifetime) => { $builder<'static> };
    (@row $row:ident [] $doc:expr) => {};
    (@row $row:ident [$table:ident] $doc:expr) => {
        impl $crate::tables::Row for $row<'_> {
            const TABLE: $crate::tables::Table = $crate::tables::Table::$table;
            const DOC: &'static str = $doc;
        }
    };
}

pub(super) use columns;
