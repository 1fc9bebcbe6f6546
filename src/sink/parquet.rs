//! Encodes a row group per batch on the worker, which leaves a file's owner only bytes to append.

use std::io;
use std::sync::{Arc, OnceLock};

use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, Encoding, Type as PhysicalType, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::TypePtr;

use super::Sink;
use super::output::RunFiles;
use crate::error::{Error, Result};
use crate::store::{Location, Upload};
use crate::tables::{Batch, Storage, Table};

/// How a table's files are written.
struct Format {
    schema: TypePtr,
    properties: Arc<WriterProperties>,
    factory: ArrowRowGroupWriterFactory,
}

impl Format {
    fn of(table: Table) -> &'static Self {
        static FORMATS: [OnceLock<Format>; Table::ALL.len()] = [const { OnceLock::new() }; Table::ALL.len()];
        FORMATS[table as usize].get_or_init(|| Self::new(table).expect("every declared type has a Parquet form"))
    }

    fn new(table: Table) -> Result<Self> {
        let descriptor = ArrowSchemaConverter::new().convert(&table.schema())?;
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
            .set_statistics_enabled(EnabledStatistics::None)
            .set_offset_index_disabled(true)
            .set_write_batch_size(1 << 14)
            .set_data_page_row_count_limit(1 << 20);
        for (leaf, column) in descriptor.columns().iter().zip(table.columns()) {
            let path = || leaf.path().clone();
            // Floats get no statistics, which leave NaN out and make some readers skip the rows that have one.
            if matches!(column.storage, Storage::Filtered | Storage::Delta) && leaf.max_rep_level() == 0 {
                properties = properties.set_column_statistics_enabled(path(), EnabledStatistics::Chunk);
            }
            let has_dictionary = matches!(column.storage, Storage::Repeating | Storage::Filtered);
            properties = properties.set_column_dictionary_enabled(path(), has_dictionary);
            properties = match (column.storage, leaf.physical_type()) {
                (Storage::Delta, PhysicalType::INT32 | PhysicalType::INT64) => {
                    properties.set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED)
                }
                (Storage::Raw, _) => properties.set_column_compression(path(), Compression::UNCOMPRESSED),
                _ => properties,
            };
        }
        let (schema, properties) = (descriptor.root_schema_ptr(), Arc::new(properties.build()));
        let model = SerializedFileWriter::new(io::sink(), schema.clone(), properties.clone())?;
        Ok(Self { factory: ArrowRowGroupWriterFactory::try_new(&model, table.schema())?, schema, properties })
    }
}

pub struct ParquetSink<'a>(pub &'a RunFiles);

pub struct ParquetPart {
    location: Location,
    writer: SerializedFileWriter<Box<dyn Upload>>,
}

/// Gives a failed write, such as to a full disk, its path and plain cause.
fn failed(location: &Location) -> impl FnOnce(ParquetError) -> Error {
    move |error| {
        let source = match error {
            ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
            other => io::Error::other(other),
        };
        Error::Io { path: location.to_string(), source }
    }
}

impl Sink for ParquetSink<'_> {
    const IS_ORDERED: bool = false;
    type Encoded = Vec<ArrowColumnChunk>;
    type Part = ParquetPart;

    fn encode(&self, batch: Batch) -> Result<Self::Encoded> {
        let (schema, writers) = (batch.table.schema(), Format::of(batch.table).factory.create_column_writers(0)?);
        // Lists hold plain values, so each column is one leaf.
        let columns = schema.fields().iter().zip(batch.into_arrays(&self.0.run_id)).zip(writers);
        let encode = |((field, array), mut writer): ((&Arc<_>, _), parquet::arrow::arrow_writer::ArrowColumnWriter)| {
            compute_leaves(field, &array)?.iter().try_for_each(|leaf| writer.write(leaf))?;
            Ok(writer.close()?)
        };
        columns.map(encode).collect()
    }

    fn open(&self, table: Table, name: &str) -> Result<ParquetPart> {
        let (format, location) = (Format::of(table), self.0.part(table, name));
        let upload = location.create(&self.0.staging())?;
        let writer = SerializedFileWriter::new(upload, format.schema.clone(), format.properties.clone());
        Ok(ParquetPart { writer: writer.map_err(failed(&location))?, location })
    }

    fn append(&self, part: &mut ParquetPart, chunks: Self::Encoded) -> Result<()> {
        let appended = part.writer.next_row_group().and_then(|mut group| {
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            group.close()
        });
        appended.map(drop).map_err(failed(&part.location))
    }

    fn close(&self, mut part: ParquetPart) -> Result<()> {
        // `finish` keeps the cause of a failed flush, where `into_inner` turns it into text.
        part.writer.finish().map_err(failed(&part.location))?;
        part.writer.inner_mut().commit().map_err(|source| Error::Io { path: part.location.to_string(), source })
    }
}
