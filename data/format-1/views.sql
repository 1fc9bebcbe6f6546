-- Written by tfdbg2parquet. From this directory: duckdb -init views.sql

CREATE OR REPLACE VIEW runs AS FROM read_parquet('runs/*/*.parquet', hive_partitioning = false);
CREATE OR REPLACE VIEW file_sets AS FROM read_parquet('file_sets/*/*.parquet', hive_partitioning = false);
CREATE OR REPLACE VIEW source_files AS FROM read_parquet('source_files/*/*.parquet', hive_partitioning = false);
CREATE OR REPLACE VIEW stack_frames AS FROM read_parquet('stack_frames/*/*.parquet', hive_partitioning = false);
CREATE OR REPLACE VIEW stacks AS FROM read_parquet('stacks/*/*.parquet', hive_partitioning = false);
CREATE OR REPLACE VIEW graphs AS FROM read_parquet('graphs/*/*.parquet', hive_partitioning = false);
CREATE OR REPLACE VIEW ops AS FROM read_parquet('ops/*/*.parquet', hive_partitioning = false);
CREATE OR REPLACE VIEW op_inputs AS FROM read_parquet('op_inputs/*/*.parquet', hive_partitioning = false);
CREATE OR REPLACE VIEW devices AS FROM read_parquet('devices/*/*.parquet', hive_partitioning = false);
CREATE OR REPLACE VIEW executions AS FROM read_parquet('executions/*/*.parquet', hive_partitioning = false);
CREATE OR REPLACE VIEW execution_outputs AS FROM read_parquet('execution_outputs/*/*.parquet', hive_partitioning = false);
CREATE OR REPLACE VIEW stored_traces AS FROM read_parquet('traces/*/*.parquet', hive_partitioning = false);
CREATE OR REPLACE VIEW calls AS FROM read_parquet('calls/*/*.parquet', hive_partitioning = false);
CREATE OR REPLACE VIEW tensor_values AS FROM read_parquet('tensor_values/*/*.parquet', hive_partitioning = false);
CREATE OR REPLACE VIEW problems AS FROM read_parquet('problems/*/*.parquet', hive_partitioning = false);

-- Traces, with the function and number of their call where its window holds that call alone.
CREATE OR REPLACE VIEW traces AS
SELECT t.*, c.tf_function, c.call
FROM stored_traces t
LEFT JOIN (FROM calls WHERE status = 'ok') c ON c.run_id = t.run_id AND c.call_id = t.call_id;

-- Graph and eager tensors together.
CREATE OR REPLACE VIEW tensors AS
SELECT 'graph' AS source, * FROM traces
UNION ALL BY NAME
SELECT 'eager' AS source, o.*, e.mode, e.stack_id, e.user_file, e.user_line
FROM execution_outputs o JOIN executions e USING (run_id, file_set, execution_index);

-- One row per call, with the totals of its traces.
CREATE OR REPLACE VIEW call_health AS
SELECT c.run_id, c.call_id, c.tf_function, c.call, c.status, c.end_time, c.trace_count,
    h.* EXCLUDE (run_id, call_id)
FROM calls c
LEFT JOIN (
    SELECT run_id, call_id,
        sum(has_inf_or_nan::INTEGER)::BIGINT AS nonfinite_tensors,
        sum(element_count)::BIGINT AS element_count,
        sum(nan_count)::BIGINT AS nan_count,
        sum(neg_inf_count + pos_inf_count)::BIGINT AS inf_count,
        sum(zero_count)::BIGINT AS zero_count
    FROM stored_traces GROUP BY ALL
) h USING (run_id, call_id);

-- One row per frame of the stack that created each op.
CREATE OR REPLACE VIEW op_stacks AS
SELECT o.run_id, o.op_id, o.graph_name, o.op_name, o.op_type, s.* EXCLUDE (run_id)
FROM ops o JOIN stacks s USING (run_id, stack_id);
