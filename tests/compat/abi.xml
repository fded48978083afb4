<abi-corpus version="2.1">
<elf-function-symbols>
<elf-symbol name="fxq_add_blank_constant" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_add_call" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_add_constant" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_add_input" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_add_output" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_add_statement" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_calibrate" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_calibration_table_text" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_check_output" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_compare_outputs" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_compile" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_config_free" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_config_load" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_config_save" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_config_section" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_config_settings" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_config_text" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_context_free" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_context_new" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_convert" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_data_free" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_data_from_arrays" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_data_open" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_diff_text" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_dim_apply" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_dim_is_constant" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_dim_symbol" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_dtype_name" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_dtype_size" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_elements_text" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_emit_c" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_error_cause" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_error_clear" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_error_message" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_error_node" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_error_reason" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_error_set" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_error_status" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_export_implicit" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_export_onnx" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_find_target" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_add_source" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_attr" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_clone" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_clone_into" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_clone_pinned" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_context" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_cost" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_cost_on" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_extract" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_find" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_first" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_free" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_fresh_attr_name" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_has_batch_axis" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_id_limit" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_input" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_input_count" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_insert_after" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_insert_before" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_last" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_metadata_key" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_metadata_value" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_new" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_output" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_output_count" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_output_name" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_set_metadata" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_set_origin" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_set_squeezed_axes" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_small_inputs" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_squeezed_axes" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_suggest_name" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_text" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_graph_verify" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_harm_free" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_import" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_interpret" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_is_native" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_is_xml" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_isa_available" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_isa_name" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_judge" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_keep_state" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_kernel_literal" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_kernel_packed_memory" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_kernel_parallel" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_layer_arg" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_layer_literal" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_layer_value" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_literal_text" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_load" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_load_xml" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_match_root" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_match_user" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_match_value" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_measure_harm" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_nearest_name" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_arg" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_arg_count" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_data" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_dynamic_range" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_erase" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_find_literal" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_fold" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_get_kind" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_id" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_is_call" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_item" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_kind_name" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_literal" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_name" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_next" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_operand" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_origin" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_previous" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_qparams" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_replace_uses" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_scope" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_set_arg" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_set_data" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_target" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_tensor" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_text" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_node_users" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_op_call_dim" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_op_has_arg" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_op_namespace" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_parse" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_partition_cost" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_partition_free" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_partition_new" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_pass_arg" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_pass_name" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_pass_summary" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_plan_free" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_plan_new" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_plan_text" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_prepare" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_program_free" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_program_isa" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_quantize" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_quantize_check" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_quantize_setting" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_register_backend" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_register_converter" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_register_observer" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_register_op" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_register_pass" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_register_quantized_op" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_register_target" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_register_xnnpack" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_rewrite" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_rules_add" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_rules_add_guard" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_rules_free" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_rules_load" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_rules_new" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_run" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_run_into" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_run_passes" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_run_sizes" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_save" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_save_arrays" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_save_bytes" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_save_drawing" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_save_plan" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_save_report" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_save_text" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_save_xml" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_session_arena_bytes" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_session_free" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_session_new" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_session_seed" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_session_threads" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_set_input_type" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_sqnr_db" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_state_copy" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_state_get" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_state_length" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_state_set" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_state_sources" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_state_truncate" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_stats_free" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_stats_load" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_stats_merge" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_stats_sample_count" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_stats_save" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_stream_free" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_stream_new" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_summary_text" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_target_load" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_target_parse" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_target_text" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_tensor_bytes" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_tensor_count" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_text_free" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_type_text" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_vectors_free" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_vectors_new" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_verdict_free" version="FXQ_0.2" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_version" version="FXQ_0.1" is-default-version="yes" type="func-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
</elf-function-symbols>
<elf-variable-symbols>
<elf-symbol name="fxq_codes_flag_values" size="4" version="FXQ_0.1" is-default-version="yes" type="object-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_dump_flag_values" size="4" version="FXQ_0.1" is-default-version="yes" type="object-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_setting_flag_values" size="4" version="FXQ_0.1" is-default-version="yes" type="object-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_target_flag_values" size="4" version="FXQ_0.1" is-default-version="yes" type="object-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
<elf-symbol name="fxq_target_op_flag_values" size="4" version="FXQ_0.1" is-default-version="yes" type="object-type" binding="global-binding" visibility="default-visibility" is-defined="yes" />
</elf-variable-symbols>
<abi-instr address-size="64" path="abi.c" language="LANG_C11">
<type-decl name="bool" size-in-bits="8" id="c894953d" />
<type-decl name="char" size-in-bits="8" id="a84c031d" />
<type-decl name="double" size-in-bits="64" id="a0eb0f08" />
<enum-decl name="fxq_cause" id="9a96133d">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_CAUSE_OTHER" value="0" />
<enumerator name="FXQ_CAUSE_SETTING" value="1" />
<enumerator name="FXQ_CAUSE_SAMPLE" value="2" />
<enumerator name="FXQ_CAUSE_OPERATOR" value="3" />
</enum-decl>
<enum-decl name="fxq_codes_flag" id="45e66c17">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_CODES_SYMMETRIC" value="1" />
<enumerator name="FXQ_CODES_POWER_OF_TWO" value="2" />
<enumerator name="FXQ_CODES_REDUCE_RANGE" value="4" />
<enumerator name="FXQ_CODES_PAIRED" value="8" />
<enumerator name="FXQ_CODES_AS_ONNX" value="16" />
</enum-decl>
<enum-decl name="fxq_data_use" id="bf5115ba">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_DATA_SAMPLES" value="0" />
<enumerator name="FXQ_DATA_CALLS" value="1" />
<enumerator name="FXQ_DATA_BOUNDED_CALLS" value="2" />
</enum-decl>
<enum-decl name="fxq_dim_op" id="5a644772">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_DIM_ADD" value="0" />
<enumerator name="FXQ_DIM_SUB" value="1" />
<enumerator name="FXQ_DIM_MUL" value="2" />
<enumerator name="FXQ_DIM_FLOOR_DIV" value="3" />
<enumerator name="FXQ_DIM_MIN" value="4" />
<enumerator name="FXQ_DIM_MAX" value="5" />
<enumerator name="FXQ_DIM_BROADCAST" value="6" />
</enum-decl>
<enum-decl name="fxq_dtype" id="c34737d6">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_F32" value="0" />
<enumerator name="FXQ_F64" value="1" />
<enumerator name="FXQ_F16" value="2" />
<enumerator name="FXQ_BF16" value="3" />
<enumerator name="FXQ_U8" value="4" />
<enumerator name="FXQ_U16" value="5" />
<enumerator name="FXQ_U32" value="6" />
<enumerator name="FXQ_U64" value="7" />
<enumerator name="FXQ_S8" value="8" />
<enumerator name="FXQ_S16" value="9" />
<enumerator name="FXQ_S32" value="10" />
<enumerator name="FXQ_S64" value="11" />
<enumerator name="FXQ_BOOL" value="12" />
</enum-decl>
<enum-decl name="fxq_dump_flag" id="42d4fc0b">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_DUMP_WEIGHTS" value="1" />
</enum-decl>
<enum-decl name="fxq_grade" id="acf8d529">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_GRADE_GOOD" value="0" />
<enumerator name="FXQ_GRADE_POOR" value="1" />
<enumerator name="FXQ_GRADE_USELESS" value="2" />
</enum-decl>
<enum-decl name="fxq_granularity" id="b9755616">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_PER_TENSOR" value="0" />
<enumerator name="FXQ_PER_CHANNEL" value="1" />
<enumerator name="FXQ_PER_ROW" value="2" />
<enumerator name="FXQ_PER_BLOCK" value="3" />
</enum-decl>
<enum-decl name="fxq_literal_kind" id="20f687c8">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_LITERAL_INT" value="0" />
<enumerator name="FXQ_LITERAL_INTS" value="1" />
<enumerator name="FXQ_LITERAL_FLOAT" value="2" />
<enumerator name="FXQ_LITERAL_WORD" value="3" />
</enum-decl>
<enum-decl name="fxq_node_kind" id="8b95e89d">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_PLACEHOLDER" value="0" />
<enumerator name="FXQ_GET_ATTR" value="1" />
<enumerator name="FXQ_CALL_FUNCTION" value="2" />
<enumerator name="FXQ_OUTPUT" value="3" />
</enum-decl>
<enum-decl name="fxq_op_class" id="b5f2734a">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_CLASS_UNSUPPORTED" value="0" />
<enumerator name="FXQ_CLASS_WEIGHTED" value="1" />
<enumerator name="FXQ_CLASS_OWN" value="2" />
<enumerator name="FXQ_CLASS_FIXED" value="3" />
<enumerator name="FXQ_CLASS_SHARING" value="4" />
</enum-decl>
<enum-decl name="fxq_reading" id="b11f1f32">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_READ_AS_NUMBERS" value="0" />
<enumerator name="FXQ_READ_AS_SCORES" value="1" />
<enumerator name="FXQ_READ_AS_LABELS" value="2" />
</enum-decl>
<enum-decl name="fxq_setting_flag" id="9299e969">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_SETTING_FOR_QUANTIZE" value="1" />
<enumerator name="FXQ_SETTING_FOR_CALIBRATE" value="2" />
<enumerator name="FXQ_SETTING_FOR_PASSES" value="4" />
<enumerator name="FXQ_SETTING_NEEDS_NO_SAMPLES" value="8" />
<enumerator name="FXQ_SETTING_WHOLE" value="16" />
<enumerator name="FXQ_SETTING_MAY_BE_FILE" value="32" />
</enum-decl>
<enum-decl name="fxq_setting_kind" id="cc18f11d">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_SETTING_SWITCH" value="0" />
<enumerator name="FXQ_SETTING_SCALAR" value="1" />
<enumerator name="FXQ_SETTING_LIST" value="2" />
<enumerator name="FXQ_SETTING_REPEATED" value="3" />
<enumerator name="FXQ_SETTING_KEYED" value="4" />
</enum-decl>
<enum-decl name="fxq_status" id="d97aa228">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_OK" value="0" />
<enumerator name="FXQ_ERROR_MEMORY" value="1" />
<enumerator name="FXQ_ERROR_IO" value="2" />
<enumerator name="FXQ_ERROR_FORMAT" value="3" />
<enumerator name="FXQ_ERROR_INVALID" value="4" />
<enumerator name="FXQ_ERROR_UNSUPPORTED" value="5" />
<enumerator name="FXQ_ERROR_CANCELLED" value="6" />
</enum-decl>
<enum-decl name="fxq_target_flag" id="be67db7a">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_TARGET_SPARING" value="1" />
<enumerator name="FXQ_TARGET_INT8_ATTENTION" value="2" />
<enumerator name="FXQ_TARGET_ANY_ENCODING" value="4" />
</enum-decl>
<enum-decl name="fxq_target_op_flag" id="1acd66b2">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_OP_DYNAMIC" value="1" />
<enumerator name="FXQ_OP_BLOCKS" value="2" />
<enumerator name="FXQ_OP_WEIGHT_ONLY" value="4" />
<enumerator name="FXQ_OP_GIVES_CODES" value="8" />
<enumerator name="FXQ_OP_DEPTHWISE_SCALES" value="16" />
</enum-decl>
<enum-decl name="fxq_value_role" id="d6876378">
<underlying-type type-id="9cac1fee" />
<enumerator name="FXQ_VALUE_INNER" value="0" />
<enumerator name="FXQ_VALUE_CONSTANT" value="1" />
<enumerator name="FXQ_VALUE_INPUT" value="2" />
<enumerator name="FXQ_VALUE_OUTPUT" value="3" />
</enum-decl>
<type-decl name="float" size-in-bits="32" id="a6c45d85" />
<array-type-def dimensions="1" type-id="a6c45d85" size-in-bits="96" id="c723f882">
<subrange length="3" type-id="f0981eeb" id="56f209d2" />
</array-type-def>
<array-type-def dimensions="1" type-id="b5cc95b4" size-in-bits="512" id="afb73fc7">
<subrange length="8" type-id="f0981eeb" id="56e0c0b1" />
</array-type-def>
<type-decl name="int" size-in-bits="32" id="95e97e5e" />
<array-type-def dimensions="1" type-id="9da381c4" size-in-bits="6144" id="a3c4d2a2">
<subrange length="96" type-id="f0981eeb" id="1df62250" />
</array-type-def>
<type-decl name="long int" size-in-bits="64" id="95e97e5f" />
<class-decl name="fxq_backend_def" size-in-bits="1024" is-struct="yes" visibility="default" id="6d792ad1">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="user" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="min_region_size" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="open_session" type-id="6570fbb6" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="close_session" type-id="debb4ee8" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="begin" type-id="5aab73e3" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="finish" type-id="5aab73e3" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="512">
<var-decl name="run" type-id="5aab73e3" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="576">
<var-decl name="release" type-id="948119a2" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="640">
<var-decl name="flags" type-id="9c313c2d" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="704">
<var-decl name="passes" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="768">
<var-decl name="form" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="832">
<var-decl name="layout" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="896">
<var-decl name="activations" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="960">
<var-decl name="weights" type-id="80f4b756" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_buffer" size-in-bits="128" is-struct="yes" visibility="default" id="9c4f5939">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="data" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="bytes" type-id="b59d7dce" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_compile_options" size-in-bits="384" is-struct="yes" visibility="default" id="c338b69d">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="backend" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="isa" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="min_region_size" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="224">
<var-decl name="look_ahead_depth" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="look_ahead_limit" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="scheduler" type-id="80f4b756" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_context_options" size-in-bits="512" is-struct="yes" visibility="default" id="0c33f52b">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="user" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="allocate" type-id="71b26e6e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="release" type-id="debb4ee8" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="warn" type-id="8102f025" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="parallel_for" type-id="c26b17d4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="progress" type-id="5a35fb4d" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="use_file" type-id="b2ff8355" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_converter_def" size-in-bits="448" is-struct="yes" visibility="default" id="0056ef69">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="pattern" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="supports" type-id="c2b89f87" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="convert" type-id="c2b89f87" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="detail" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="kernel" type-id="98153623" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="attention_forms" type-id="9c313c2d" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_cost" size-in-bits="320" is-struct="yes" visibility="default" id="c23d639a">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="macs" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="int8_macs" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="constant_bytes" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="claimed_macs" type-id="9da381c4" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_data_options" size-in-bits="960" is-struct="yes" visibility="default" id="8c7d0202">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="use" type-id="b07a0a8e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="limit" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="width" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="224">
<var-decl name="height" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="pixel_max" type-id="a6c45d85" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="288">
<var-decl name="mean" type-id="c723f882" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="std" type-id="c723f882" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="512">
<var-decl name="fit" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="576">
<var-decl name="shorter_side" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="640">
<var-decl name="interpolation" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="704">
<var-decl name="background" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="768">
<var-decl name="channel_order" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="832">
<var-decl name="layout" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="896">
<var-decl name="state" type-id="464d0394" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_drawing_options" size-in-bits="448" is-struct="yes" visibility="default" id="2e49a22e">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="compact" type-id="c894953d" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="around" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="depth" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="224">
<var-decl name="collapse" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="unlimited" type-id="c894953d" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="harm" type-id="3da471de" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="partition" type-id="2c2f473e" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_emit_options" size-in-bits="320" is-struct="yes" visibility="default" id="1059dd15">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="compile" type-id="1afa9dd8" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="state" type-id="464d0394" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="shape_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="shapes" type-id="3d5e416a" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_emit_summary" size-in-bits="384" is-struct="yes" visibility="default" id="8ddc58a3">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="isa" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="steps" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="arena_bytes" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="state_bytes" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="constant_bytes" type-id="9da381c4" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_encoding" size-in-bits="320" is-struct="yes" visibility="default" id="3b1ce2f2">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="dtype" type-id="ed3c35f2" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="32">
<var-decl name="bits" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="qmin" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="qmax" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="per" type-id="05af62f2" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="224">
<var-decl name="axis" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="block" type-id="9da381c4" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_harm" size-in-bits="512" is-struct="yes" visibility="default" id="6a003c31">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="samples" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="ranked_samples" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="output_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="224">
<var-decl name="layer_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="tensor_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="outputs" type-id="3c617bd7" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="layers" type-id="870df3f3" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="tensors" type-id="f09a8f6f" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_harm_options" size-in-bits="256" is-struct="yes" visibility="default" id="ab3fd4c4">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="ranked_samples" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="with_tensors" type-id="c894953d" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="160">
<var-decl name="threads" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="isa" type-id="80f4b756" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_import_options" size-in-bits="192" is-struct="yes" visibility="default" id="f65f87db">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="shape_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="shapes" type-id="3d5e416a" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_input_shape" size-in-bits="640" is-struct="yes" visibility="default" id="f2e24c77">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="rank" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="shape" type-id="afb73fc7" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_judge_options" size-in-bits="256" is-struct="yes" visibility="default" id="35d17d5f">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="most_samples" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="threads" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="isa" type-id="80f4b756" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_kernel" size-in-bits="576" is-struct="yes" visibility="default" id="4498256a">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="bound_bytes" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="bind" type-id="ebdef633" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="run" type-id="f368be59" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="pack" type-id="7fdf83a8" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="packs" type-id="f0981eec" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="416">
<var-decl name="overwrites" type-id="f0981eec" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="bound_bytes_per_argument" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="512">
<var-decl name="reads_with_room" type-id="9c313c2d" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_kernel_call" size-in-bits="576" is-struct="yes" visibility="default" id="30a2db3f">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="bound" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="in" type-id="7acd98a2" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="out" type-id="7acd98a2" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="scratch" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="packed" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="isa" type-id="a3d58d6a" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="pool" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="512">
<var-decl name="lost_nan" type-id="eaa32e2f" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_kernel_setup" size-in-bits="640" is-struct="yes" visibility="default" id="27efe790">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="detail" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="arg_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="160">
<var-decl name="threads" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="args" type-id="8ab13c96" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="results" type-id="62053f63" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="packed" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="op" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="isa" type-id="a3d58d6a" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="512">
<var-decl name="packing" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="576">
<var-decl name="stored" type-id="8ab13c96" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_layer" size-in-bits="384" is-struct="yes" visibility="default" id="9143c9ec">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="detail" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="network" type-id="7b45368b" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="root" type-id="a0eb2abc" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="result" type-id="f8ac12b6" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="internal" type-id="eaa32e2f" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_layer_def" size-in-bits="384" is-struct="yes" visibility="default" id="a9504d70">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="input" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="weight" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="bias" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="groups" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="channel_axis" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="352">
<var-decl name="weight_output_axis" type-id="95e97e5e" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_layer_harm" size-in-bits="512" is-struct="yes" visibility="default" id="4588b6d3">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="origin" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="op" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="sqnr_db" type-id="a0eb0f08" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="share" type-id="a0eb0f08" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="macs" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="is_estimate" type-id="9da381c4" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_literal" size-in-bits="768" is-struct="yes" visibility="default" id="b7f9d6b2">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="kind" type-id="18bdceac" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="96">
<var-decl name="count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="ints" type-id="afb73fc7" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="640">
<var-decl name="real" type-id="a0eb0f08" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="704">
<var-decl name="word" type-id="80f4b756" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_network" size-in-bits="512" is-struct="yes" visibility="default" id="b97436eb">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="user" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="session" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="state" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="region" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="288">
<var-decl name="input_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="output_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="inputs" type-id="cc739d39" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="outputs" type-id="cc739d39" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_observer_def" size-in-bits="448" is-struct="yes" visibility="default" id="ae7202c5">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="user" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="state_bytes" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="observe" type-id="cf6923d4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="merge" type-id="58c2ecf2" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="choose" type-id="dde990e8" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_op_call" size-in-bits="448" is-struct="yes" visibility="default" id="e808823d">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="user" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="arg_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="args" type-id="8ab13c96" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="literals" type-id="c53adb11" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="results" type-id="f28c9488" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="internal" type-id="eaa32e2f" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_op_def" size-in-bits="576" is-struct="yes" visibility="default" id="db5383a0">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="args" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="literals" type-id="c53adb11" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="literal_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="288">
<var-decl name="tuple_size" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="user" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="infer" type-id="4fcc5e18" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="eval" type-id="4fcc5e18" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="512">
<var-decl name="layer" type-id="e2f65637" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_operand" size-in-bits="576" is-struct="yes" visibility="default" id="c9a67b9c">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="codes" type-id="14212bf3" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="scale" type-id="14212bf3" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="zero_point" type-id="14212bf3" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="encoding" type-id="b203f723" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_output_harm" size-in-bits="192" is-struct="yes" visibility="default" id="376db621">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="sqnr_db" type-id="a0eb0f08" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_output_verdict" size-in-bits="960" is-struct="yes" visibility="default" id="d625b814">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="reading" type-id="85549fc6" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="160">
<var-decl name="grade" type-id="1f801525" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="expected_db" type-id="a0eb0f08" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="typical_db" type-id="a0eb0f08" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="worst_db" type-id="a0eb0f08" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="pooled_db" type-id="a0eb0f08" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="worst_sample" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="512">
<var-decl name="agreement" type-id="a0eb0f08" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="576">
<var-decl name="clear_decisions" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="640">
<var-decl name="changed_decisions" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="704">
<var-decl name="summary" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="768">
<var-decl name="is_cache" type-id="c894953d" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="832">
<var-decl name="kl_nats" type-id="a0eb0f08" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="896">
<var-decl name="spectral_distance_db" type-id="a0eb0f08" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_partition" size-in-bits="384" is-struct="yes" visibility="default" id="2a48cec7">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="backend" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="graph" type-id="cc840770" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="region_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="regions" type-id="6d60f45d" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="reasons" type-id="13956559" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_pass_def" size-in-bits="576" is-struct="yes" visibility="default" id="ef79f93a">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="summary" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="run" type-id="1dc37416" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="pipeline" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="user" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="options" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="after" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="512">
<var-decl name="before" type-id="80f4b756" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_pass_event" size-in-bits="256" is-struct="yes" visibility="default" id="40229e89">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="index" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="160">
<var-decl name="is_pipeline" type-id="c894953d" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="168">
<var-decl name="changed" type-id="c894953d" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="graph" type-id="bbe84db9" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_pass_options" size-in-bits="448" is-struct="yes" visibility="default" id="6596b8df">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="verify_each" type-id="c894953d" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="user" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="before" type-id="783524c1" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="after" type-id="783524c1" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="before_rule" type-id="7940705c" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="after_rule" type-id="7940705c" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_plan" size-in-bits="384" is-struct="yes" visibility="default" id="d6e5031c">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="arena_bytes" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="peak_bytes" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="step_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="224">
<var-decl name="buffer_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="steps" type-id="d785e8a1" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="buffers" type-id="7847ec55" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_plan_buffer" size-in-bits="384" is-struct="yes" visibility="default" id="803ed68f">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="offset" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="bytes" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="first_step" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="224">
<var-decl name="last_step" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="is_scratch" type-id="c894953d" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="node" type-id="a0eb2abc" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_plan_step" size-in-bits="640" is-struct="yes" visibility="default" id="93ba79e3">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="index" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="node" type-id="a0eb2abc" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="kernel" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="macs" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="region" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="352">
<var-decl name="loop_depth" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="runs_once" type-id="c894953d" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="416">
<var-decl name="result_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="results" type-id="e207c906" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="512">
<var-decl name="scratch" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="576">
<var-decl name="live_bytes" type-id="9da381c4" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_plan_value" size-in-bits="896" is-struct="yes" visibility="default" id="95df7006">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="node" type-id="a0eb2abc" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="type" type-id="6899edcb" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="768">
<var-decl name="buffer" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="832">
<var-decl name="offset" type-id="9da381c4" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_qparams" size-in-bits="256" is-struct="yes" visibility="default" id="588717ec">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="axis" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="scale" type-id="14212bf3" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="zero_point" type-id="14212bf3" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_quantize_options" size-in-bits="640" is-struct="yes" visibility="default" id="963a90f1">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="settings" type-id="c7fceeec" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="setting_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="160">
<var-decl name="threads" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="isa" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="stats" type-id="635ed421" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="user" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="metric" type-id="5a5502e6" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="floor" type-id="a0eb0f08" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="512">
<var-decl name="moved" type-id="d765f366" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="576">
<var-decl name="verdict" type-id="9ff94578" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_quantized_op_def" size-in-bits="320" is-struct="yes" visibility="default" id="87cafaae">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="op" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="op_class" type-id="a2c63b7e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="160">
<var-decl name="scale" type-id="a6c45d85" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="zero_point" type-id="3ff5601b" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="replacement" type-id="80f4b756" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_range" size-in-bits="192" is-struct="yes" visibility="default" id="cd59c2b8">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="min" type-id="a0eb0f08" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="max" type-id="a0eb0f08" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_rule_def" size-in-bits="512" is-struct="yes" visibility="default" id="274cc30d">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="pattern" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="replacement" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="when" type-id="592b524c" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="build" type-id="1f742d32" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="user" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="flags" type-id="9c313c2d" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_rule_event" size-in-bits="320" is-struct="yes" visibility="default" id="49cb58f2">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="graph" type-id="cc840770" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="root" type-id="a0eb2abc" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="value" type-id="a0eb2abc" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_samples" size-in-bits="320" is-struct="yes" visibility="default" id="e95fe67e">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="stackable" type-id="c894953d" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="count" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="user" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="read" type-id="fda07641" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_session_options" size-in-bits="320" is-struct="yes" visibility="default" id="a0987138">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="threads" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="user" type-id="eaa32e2f" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="after_step" type-id="533a25ed" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="flags" type-id="9c313c2d" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_setting" size-in-bits="256" is-struct="yes" visibility="default" id="eca9a929">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="value" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="key" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="source" type-id="80f4b756" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_setting_def" size-in-bits="576" is-struct="yes" visibility="default" id="f2c25989">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="kind" type-id="173ee519" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="160">
<var-decl name="flags" type-id="f0981eec" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="placeholder" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="help" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="fallback" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="choice" type-id="36b5e028" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="least" type-id="a0eb0f08" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="512">
<var-decl name="most" type-id="a0eb0f08" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_state_options" size-in-bits="256" is-struct="yes" visibility="default" id="388d4dc9">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="pairs" type-id="13956559" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="pair_count" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="cache_limit" type-id="9da381c4" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_step" size-in-bits="384" is-struct="yes" visibility="default" id="adbbe9e1">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="index" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="node" type-id="a0eb2abc" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="kernel" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="result" type-id="62053f63" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="macs" type-id="9da381c4" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_target_arithmetic" size-in-bits="192" is-struct="yes" visibility="default" id="7f8649af">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="requantize" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="bias" type-id="ed3c35f2" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="source" type-id="80f4b756" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_target_blocks" size-in-bits="192" is-struct="yes" visibility="default" id="797e2005">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="least" type-id="3ff5601b" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="32">
<var-decl name="most" type-id="3ff5601b" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="are_powers_of_two" type-id="c894953d" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="source" type-id="80f4b756" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_target_codes" size-in-bits="256" is-struct="yes" visibility="default" id="eb6374e3">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="dtype" type-id="ed3c35f2" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="32">
<var-decl name="per" type-id="05af62f2" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="qmin" type-id="3ff5601b" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="96">
<var-decl name="qmax" type-id="3ff5601b" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="flags" type-id="f0981eec" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="160">
<var-decl name="least_scale" type-id="a6c45d85" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="source" type-id="80f4b756" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_target_def" size-in-bits="1600" is-struct="yes" visibility="default" id="8513e17a">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="activations" type-id="eaff6f46" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="weights" type-id="eaff6f46" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="640">
<var-decl name="dynamic_activations" type-id="eaff6f46" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="896">
<var-decl name="arithmetic" type-id="3891ebc0" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="1088">
<var-decl name="blocks" type-id="b9b029ea" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="1280">
<var-decl name="ops" type-id="4e063e0b" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="1344">
<var-decl name="op_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="1376">
<var-decl name="flags" type-id="f0981eec" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="1408">
<var-decl name="forbidden" type-id="c7fceeec" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="1472">
<var-decl name="settings" type-id="c7fceeec" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="1536">
<var-decl name="forbidden_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="1568">
<var-decl name="setting_count" type-id="95e97e5e" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_target_op" size-in-bits="384" is-struct="yes" visibility="default" id="962a3424">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="op" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="op_class" type-id="a2c63b7e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="96">
<var-decl name="flags" type-id="f0981eec" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="fuses" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="when" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="scale" type-id="a6c45d85" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="288">
<var-decl name="zero_point" type-id="3ff5601b" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="source" type-id="80f4b756" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_tensor" size-in-bits="640" is-struct="yes" visibility="default" id="54e8289a">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="dtype" type-id="ed3c35f2" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="32">
<var-decl name="rank" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="shape" type-id="afb73fc7" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="576">
<var-decl name="data" type-id="eaa32e2f" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_tensor_harm" size-in-bits="6528" is-struct="yes" visibility="default" id="c2aea785">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="layer" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="160">
<var-decl name="is_constant" type-id="c894953d" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="min" type-id="a6c45d85" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="224">
<var-decl name="max" type-id="a6c45d85" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="low" type-id="a6c45d85" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="288">
<var-decl name="high" type-id="a6c45d85" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="clipped" type-id="a0eb0f08" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="bins" type-id="a3c4d2a2" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_value" size-in-bits="704" is-struct="yes" visibility="default" id="9ed3fee0">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="node" type-id="a0eb2abc" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="role" type-id="74cea994" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="tensor" type-id="62053f63" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="scale_count" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="scales" type-id="bc47ccdc" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="zero_points" type-id="1f526493" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="axis" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="512">
<var-decl name="min" type-id="a0eb0f08" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="576">
<var-decl name="max" type-id="a0eb0f08" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="640">
<var-decl name="handle" type-id="33dbba72" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_vector" size-in-bits="832" is-struct="yes" visibility="default" id="ae3ba720">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="name" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="node" type-id="a0eb2abc" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="tensor" type-id="6899edcb" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_vector_step" size-in-bits="384" is-struct="yes" visibility="default" id="fad8c0f7">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="node" type-id="a0eb2abc" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="kernel" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="input_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="224">
<var-decl name="output_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="inputs" type-id="656848b4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="outputs" type-id="656848b4" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_vectors" size-in-bits="192" is-struct="yes" visibility="default" id="9ae867a9">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="step_count" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="steps" type-id="27243321" visibility="default" />
</data-member>
</class-decl>
<class-decl name="fxq_verdict" size-in-bits="512" is-struct="yes" visibility="default" id="f13915c4">
<data-member access="public" layout-offset-in-bits="0">
<var-decl name="size" type-id="b59d7dce" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="64">
<var-decl name="samples" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="128">
<var-decl name="no_basis" type-id="80f4b756" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="192">
<var-decl name="grade" type-id="1f801525" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="224">
<var-decl name="output_count" type-id="95e97e5e" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="256">
<var-decl name="outputs" type-id="7bc32c18" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="320">
<var-decl name="repairs" type-id="13956559" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="384">
<var-decl name="repair_count" type-id="9da381c4" visibility="default" />
</data-member>
<data-member access="public" layout-offset-in-bits="448">
<var-decl name="ranges" type-id="80f4b756" visibility="default" />
</data-member>
</class-decl>
<typedef-decl name="__int32_t" type-id="95e97e5e" id="33f57a65" />
<typedef-decl name="__int64_t" type-id="95e97e5f" id="0c9942d2" />
<typedef-decl name="__uint64_t" type-id="f0981eeb" id="8910171f" />
<typedef-decl name="fxq_backend_def" type-id="6d792ad1" id="f470eaca" />
<typedef-decl name="fxq_buffer" type-id="9c4f5939" id="3cdbaefc" />
<typedef-decl name="fxq_cause" type-id="9a96133d" id="07808e71" />
<typedef-decl name="fxq_codes_flag" type-id="45e66c17" id="21cb8c9b" />
<typedef-decl name="fxq_compile_options" type-id="c338b69d" id="b4bd3fb2" />
<typedef-decl name="fxq_config" type-id="325faf61" id="5bf48c1c" />
<typedef-decl name="fxq_context" type-id="1cd6678a" id="ed31a87d" />
<typedef-decl name="fxq_context_options" type-id="0c33f52b" id="0fd42468" />
<typedef-decl name="fxq_converter_def" type-id="0056ef69" id="42dcc89e" />
<typedef-decl name="fxq_cost" type-id="c23d639a" id="155cb2b3" />
<typedef-decl name="fxq_data_options" type-id="8c7d0202" id="82294813" />
<typedef-decl name="fxq_data_use" type-id="bf5115ba" id="b07a0a8e" />
<typedef-decl name="fxq_dim" type-id="9da381c4" id="b5cc95b4" />
<typedef-decl name="fxq_dim_op" type-id="5a644772" id="a817a5fe" />
<typedef-decl name="fxq_drawing_options" type-id="2e49a22e" id="db0bcc41" />
<typedef-decl name="fxq_dtype" type-id="c34737d6" id="ed3c35f2" />
<typedef-decl name="fxq_dump_flag" type-id="42d4fc0b" id="624c68a7" />
<typedef-decl name="fxq_emit_options" type-id="1059dd15" id="dae90260" />
<typedef-decl name="fxq_emit_summary" type-id="8ddc58a3" id="9ea3a7aa" />
<typedef-decl name="fxq_encoding" type-id="3b1ce2f2" id="b203f723" />
<typedef-decl name="fxq_grade" type-id="acf8d529" id="1f801525" />
<typedef-decl name="fxq_granularity" type-id="b9755616" id="05af62f2" />
<typedef-decl name="fxq_graph" type-id="4e537af1" id="2a4e89aa" />
<typedef-decl name="fxq_harm" type-id="6a003c31" id="17f39070" />
<typedef-decl name="fxq_harm_options" type-id="ab3fd4c4" id="504219cd" />
<typedef-decl name="fxq_import_options" type-id="f65f87db" id="ca03b08e" />
<typedef-decl name="fxq_input_shape" type-id="f2e24c77" id="4b84a334" />
<typedef-decl name="fxq_judge_options" type-id="35d17d5f" id="ebfa0318" />
<typedef-decl name="fxq_kernel" type-id="4498256a" id="35bdf84b" />
<typedef-decl name="fxq_kernel_call" type-id="30a2db3f" id="24777c7c" />
<typedef-decl name="fxq_kernel_setup" type-id="27efe790" id="db8824f9" />
<typedef-decl name="fxq_kernel_task" type-id="8570a21a" id="b5ce7109" />
<typedef-decl name="fxq_layer" type-id="9143c9ec" id="b353fd9f" />
<typedef-decl name="fxq_layer_def" type-id="a9504d70" id="4011c777" />
<typedef-decl name="fxq_layer_harm" type-id="4588b6d3" id="ff5cbd92" />
<typedef-decl name="fxq_literal" type-id="b7f9d6b2" id="4c08c6d1" />
<typedef-decl name="fxq_literal_kind" type-id="20f687c8" id="18bdceac" />
<typedef-decl name="fxq_match" type-id="627f2f94" id="194368b3" />
<typedef-decl name="fxq_network" type-id="b97436eb" id="c2221350" />
<typedef-decl name="fxq_node" type-id="7168a873" id="d2492d0e" />
<typedef-decl name="fxq_node_hook" type-id="33cb0424" id="33961eac" />
<typedef-decl name="fxq_node_kind" type-id="8b95e89d" id="0e29a009" />
<typedef-decl name="fxq_observer_def" type-id="ae7202c5" id="47245d88" />
<typedef-decl name="fxq_op_call" type-id="e808823d" id="889cd642" />
<typedef-decl name="fxq_op_class" type-id="b5f2734a" id="a2c63b7e" />
<typedef-decl name="fxq_op_def" type-id="db5383a0" id="4c9af935" />
<typedef-decl name="fxq_operand" type-id="c9a67b9c" id="679e5c8f" />
<typedef-decl name="fxq_output_harm" type-id="376db621" id="c05763ae" />
<typedef-decl name="fxq_output_verdict" type-id="d625b814" id="4d33faa5" />
<typedef-decl name="fxq_partition" type-id="2a48cec7" id="c500c750" />
<typedef-decl name="fxq_pass_args" type-id="8063be8e" id="7ce90669" />
<typedef-decl name="fxq_pass_def" type-id="ef79f93a" id="1b905f0b" />
<typedef-decl name="fxq_pass_event" type-id="40229e89" id="8ed4c2cc" />
<typedef-decl name="fxq_pass_options" type-id="6596b8df" id="084f65aa" />
<typedef-decl name="fxq_plan" type-id="d6e5031c" id="3f246399" />
<typedef-decl name="fxq_plan_buffer" type-id="803ed68f" id="02877c3c" />
<typedef-decl name="fxq_plan_step" type-id="93ba79e3" id="be852fd0" />
<typedef-decl name="fxq_plan_value" type-id="95df7006" id="298aa09b" />
<typedef-decl name="fxq_program" type-id="b8a11215" id="b9f9eff2" />
<typedef-decl name="fxq_qparams" type-id="588717ec" id="f24a7d5f" />
<typedef-decl name="fxq_quantize_options" type-id="963a90f1" id="3ef98c48" />
<typedef-decl name="fxq_quantized_op_def" type-id="87cafaae" id="e537d843" />
<typedef-decl name="fxq_range" type-id="cd59c2b8" id="8c64a87f" />
<typedef-decl name="fxq_reading" type-id="b11f1f32" id="85549fc6" />
<typedef-decl name="fxq_rule_def" type-id="274cc30d" id="97a5e8c8" />
<typedef-decl name="fxq_rule_event" type-id="49cb58f2" id="0d4b414b" />
<typedef-decl name="fxq_rules" type-id="afcbe2ea" id="d21ed925" />
<typedef-decl name="fxq_samples" type-id="e95fe67e" id="55a73701" />
<typedef-decl name="fxq_session" type-id="e8ffe34d" id="d0cf47b6" />
<typedef-decl name="fxq_session_options" type-id="a0987138" id="512694ef" />
<typedef-decl name="fxq_setting" type-id="eca9a929" id="4dd9785e" />
<typedef-decl name="fxq_setting_def" type-id="f2c25989" id="19e82fc2" />
<typedef-decl name="fxq_setting_flag" type-id="9299e969" id="469b4cfd" />
<typedef-decl name="fxq_setting_kind" type-id="cc18f11d" id="173ee519" />
<typedef-decl name="fxq_state_options" type-id="388d4dc9" id="91ef9106" />
<typedef-decl name="fxq_stats" type-id="d54fae1e" id="aeecd481" />
<typedef-decl name="fxq_status" type-id="d97aa228" id="58d7c2bc" />
<typedef-decl name="fxq_step" type-id="adbbe9e1" id="f1684190" />
<typedef-decl name="fxq_target_arithmetic" type-id="7f8649af" id="3891ebc0" />
<typedef-decl name="fxq_target_blocks" type-id="797e2005" id="b9b029ea" />
<typedef-decl name="fxq_target_codes" type-id="eb6374e3" id="eaff6f46" />
<typedef-decl name="fxq_target_def" type-id="8513e17a" id="73accc3b" />
<typedef-decl name="fxq_target_flag" type-id="be67db7a" id="098f4a7e" />
<typedef-decl name="fxq_target_op" type-id="962a3424" id="a7ef3ed3" />
<typedef-decl name="fxq_target_op_flag" type-id="1acd66b2" id="447ee69e" />
<typedef-decl name="fxq_task" type-id="2922fb19" id="70eee3df" />
<typedef-decl name="fxq_tensor" type-id="54e8289a" id="6899edcb" />
<typedef-decl name="fxq_tensor_harm" type-id="c2aea785" id="8f8b9406" />
<typedef-decl name="fxq_value" type-id="9ed3fee0" id="720c6c5b" />
<typedef-decl name="fxq_value_role" type-id="d6876378" id="74cea994" />
<typedef-decl name="fxq_vector" type-id="ae3ba720" id="539bb059" />
<typedef-decl name="fxq_vector_step" type-id="fad8c0f7" id="87c08c90" />
<typedef-decl name="fxq_vectors" type-id="9ae867a9" id="c816521e" />
<typedef-decl name="fxq_verdict" type-id="f13915c4" id="be49f60b" />
<typedef-decl name="int32_t" type-id="33f57a65" id="3ff5601b" />
<typedef-decl name="int64_t" type-id="0c9942d2" id="9da381c4" />
<typedef-decl name="intptr_t" type-id="95e97e5f" id="33dbba72" />
<typedef-decl name="size_t" type-id="f0981eeb" id="b59d7dce" />
<typedef-decl name="uint64_t" type-id="8910171f" id="9c313c2d" />
<type-decl name="unnamed-enum-underlying-type-32" is-anonymous="yes" size-in-bits="32" alignment-in-bits="32" id="9cac1fee" />
<type-decl name="unsigned int" size-in-bits="32" id="f0981eec" />
<type-decl name="unsigned long int" size-in-bits="64" id="f0981eeb" />
<pointer-type-def type-id="8198392d" size-in-bits="64" id="f368be59" />
<pointer-type-def type-id="5d23932a" size-in-bits="64" id="592b524c" />
<pointer-type-def type-id="6995b841" size-in-bits="64" id="5a35fb4d" />
<pointer-type-def type-id="7d3f658d" size-in-bits="64" id="05d63a91" />
<pointer-type-def type-id="a84c031d" size-in-bits="64" id="26a90f95" />
<qualified-type-def type-id="a84c031d" const="yes" id="9b45d938" />
<pointer-type-def type-id="9b45d938" size-in-bits="64" id="80f4b756" />
<pointer-type-def type-id="9898e71b" size-in-bits="64" id="c2b89f87" />
<pointer-type-def type-id="2df49196" size-in-bits="64" id="4fcc5e18" />
<pointer-type-def type-id="362808ef" size-in-bits="64" id="5aab73e3" />
<pointer-type-def type-id="cacf0f16" size-in-bits="64" id="36b5e028" />
<pointer-type-def type-id="6b3daf14" size-in-bits="64" id="6570fbb6" />
<qualified-type-def type-id="80f4b756" const="yes" id="b99c00c9" />
<pointer-type-def type-id="b99c00c9" size-in-bits="64" id="13956559" />
<qualified-type-def type-id="a6c45d85" const="yes" id="73f3791e" />
<pointer-type-def type-id="73f3791e" size-in-bits="64" id="bc47ccdc" />
<qualified-type-def type-id="f470eaca" const="yes" id="e5f7413a" />
<pointer-type-def type-id="e5f7413a" size-in-bits="64" id="143b6c30" />
<qualified-type-def type-id="3cdbaefc" const="yes" id="6f913eec" />
<pointer-type-def type-id="6f913eec" size-in-bits="64" id="67a5d1b2" />
<qualified-type-def type-id="b4bd3fb2" const="yes" id="cf4af1e2" />
<pointer-type-def type-id="cf4af1e2" size-in-bits="64" id="1afa9dd8" />
<qualified-type-def type-id="5bf48c1c" const="yes" id="fb2c23cc" />
<pointer-type-def type-id="fb2c23cc" size-in-bits="64" id="4c7c8312" />
<qualified-type-def type-id="ed31a87d" const="yes" id="42b6216d" />
<pointer-type-def type-id="42b6216d" size-in-bits="64" id="4bb662c5" />
<qualified-type-def type-id="0fd42468" const="yes" id="aefdc118" />
<pointer-type-def type-id="aefdc118" size-in-bits="64" id="ab7721b6" />
<qualified-type-def type-id="42dcc89e" const="yes" id="6b7eda8e" />
<pointer-type-def type-id="6b7eda8e" size-in-bits="64" id="dcb2302c" />
<qualified-type-def type-id="82294813" const="yes" id="1beb1ca3" />
<pointer-type-def type-id="1beb1ca3" size-in-bits="64" id="7c1debab" />
<qualified-type-def type-id="db0bcc41" const="yes" id="52f43211" />
<pointer-type-def type-id="52f43211" size-in-bits="64" id="d16b12e1" />
<qualified-type-def type-id="dae90260" const="yes" id="03626db0" />
<pointer-type-def type-id="03626db0" size-in-bits="64" id="edf2896e" />
<qualified-type-def type-id="2a4e89aa" const="yes" id="9e2a40fa" />
<pointer-type-def type-id="9e2a40fa" size-in-bits="64" id="cc840770" />
<qualified-type-def type-id="17f39070" const="yes" id="5a17e940" />
<pointer-type-def type-id="5a17e940" size-in-bits="64" id="3da471de" />
<qualified-type-def type-id="504219cd" const="yes" id="cc5f58dd" />
<pointer-type-def type-id="cc5f58dd" size-in-bits="64" id="b1190cd5" />
<qualified-type-def type-id="ca03b08e" const="yes" id="902d4bde" />
<pointer-type-def type-id="902d4bde" size-in-bits="64" id="eb4e911c" />
<qualified-type-def type-id="4b84a334" const="yes" id="0009c304" />
<pointer-type-def type-id="0009c304" size-in-bits="64" id="3d5e416a" />
<qualified-type-def type-id="ebfa0318" const="yes" id="b875d348" />
<pointer-type-def type-id="b875d348" size-in-bits="64" id="c37bc346" />
<qualified-type-def type-id="35bdf84b" const="yes" id="f38d131b" />
<pointer-type-def type-id="f38d131b" size-in-bits="64" id="98153623" />
<qualified-type-def type-id="24777c7c" const="yes" id="60f06b0c" />
<pointer-type-def type-id="60f06b0c" size-in-bits="64" id="c078acd2" />
<qualified-type-def type-id="127862b5" const="yes" id="0a74c704" />
<pointer-type-def type-id="0a74c704" size-in-bits="64" id="a3d58d6a" />
<qualified-type-def type-id="db8824f9" const="yes" id="f5d32969" />
<pointer-type-def type-id="f5d32969" size-in-bits="64" id="3e69f479" />
<qualified-type-def type-id="b353fd9f" const="yes" id="ea37ab2f" />
<pointer-type-def type-id="ea37ab2f" size-in-bits="64" id="baa238df" />
<qualified-type-def type-id="4011c777" const="yes" id="c690cf67" />
<pointer-type-def type-id="c690cf67" size-in-bits="64" id="e2f65637" />
<qualified-type-def type-id="ff5cbd92" const="yes" id="94cf6982" />
<pointer-type-def type-id="94cf6982" size-in-bits="64" id="ea835378" />
<qualified-type-def type-id="ea835378" const="yes" id="7153400b" />
<pointer-type-def type-id="7153400b" size-in-bits="64" id="870df3f3" />
<qualified-type-def type-id="4c08c6d1" const="yes" id="102f2761" />
<pointer-type-def type-id="102f2761" size-in-bits="64" id="c53adb11" />
<qualified-type-def type-id="194368b3" const="yes" id="887a6ea3" />
<pointer-type-def type-id="887a6ea3" size-in-bits="64" id="61bc01ab" />
<qualified-type-def type-id="d2492d0e" const="yes" id="dc4ccffe" />
<pointer-type-def type-id="dc4ccffe" size-in-bits="64" id="a0eb2abc" />
<qualified-type-def type-id="47245d88" const="yes" id="5b2edd58" />
<pointer-type-def type-id="5b2edd58" size-in-bits="64" id="fcc69a76" />
<qualified-type-def type-id="889cd642" const="yes" id="6ce2ded2" />
<pointer-type-def type-id="6ce2ded2" size-in-bits="64" id="61250068" />
<qualified-type-def type-id="4c9af935" const="yes" id="250868e5" />
<pointer-type-def type-id="250868e5" size-in-bits="64" id="1b3cfddd" />
<qualified-type-def type-id="c05763ae" const="yes" id="3bee94de" />
<pointer-type-def type-id="3bee94de" size-in-bits="64" id="4c947c1c" />
<qualified-type-def type-id="4c947c1c" const="yes" id="6def1707" />
<pointer-type-def type-id="6def1707" size-in-bits="64" id="3c617bd7" />
<qualified-type-def type-id="4d33faa5" const="yes" id="849665b5" />
<pointer-type-def type-id="849665b5" size-in-bits="64" id="57c1f94d" />
<qualified-type-def type-id="57c1f94d" const="yes" id="9d8212a2" />
<pointer-type-def type-id="9d8212a2" size-in-bits="64" id="7bc32c18" />
<qualified-type-def type-id="c500c750" const="yes" id="8f549aa0" />
<pointer-type-def type-id="8f549aa0" size-in-bits="64" id="2c2f473e" />
<qualified-type-def type-id="7ce90669" const="yes" id="a4387e39" />
<pointer-type-def type-id="a4387e39" size-in-bits="64" id="97ee77e9" />
<qualified-type-def type-id="1b905f0b" const="yes" id="16f1783b" />
<pointer-type-def type-id="16f1783b" size-in-bits="64" id="2f2002c3" />
<qualified-type-def type-id="8ed4c2cc" const="yes" id="a09f447c" />
<pointer-type-def type-id="a09f447c" size-in-bits="64" id="30b89362" />
<qualified-type-def type-id="084f65aa" const="yes" id="e3aee5fa" />
<pointer-type-def type-id="e3aee5fa" size-in-bits="64" id="3c53c670" />
<qualified-type-def type-id="3f246399" const="yes" id="43478c29" />
<pointer-type-def type-id="43478c29" size-in-bits="64" id="eca168b9" />
<qualified-type-def type-id="02877c3c" const="yes" id="728bb88c" />
<pointer-type-def type-id="728bb88c" size-in-bits="64" id="f7f3ad52" />
<qualified-type-def type-id="f7f3ad52" const="yes" id="8b1eab5d" />
<pointer-type-def type-id="8b1eab5d" size-in-bits="64" id="7847ec55" />
<qualified-type-def type-id="be852fd0" const="yes" id="8160c0c0" />
<pointer-type-def type-id="8160c0c0" size-in-bits="64" id="954fb05e" />
<qualified-type-def type-id="954fb05e" const="yes" id="26fa9d51" />
<pointer-type-def type-id="26fa9d51" size-in-bits="64" id="d785e8a1" />
<qualified-type-def type-id="298aa09b" const="yes" id="f1d99c8b" />
<pointer-type-def type-id="f1d99c8b" size-in-bits="64" id="5a919173" />
<qualified-type-def type-id="5a919173" const="yes" id="a9c44e88" />
<pointer-type-def type-id="a9c44e88" size-in-bits="64" id="e207c906" />
<qualified-type-def type-id="b9f9eff2" const="yes" id="da366922" />
<pointer-type-def type-id="da366922" size-in-bits="64" id="8ba75798" />
<qualified-type-def type-id="3ef98c48" const="yes" id="716b9838" />
<pointer-type-def type-id="716b9838" size-in-bits="64" id="9e606456" />
<qualified-type-def type-id="e537d843" const="yes" id="286c7f13" />
<pointer-type-def type-id="286c7f13" size-in-bits="64" id="dbcc46bb" />
<qualified-type-def type-id="8c64a87f" const="yes" id="8ccb272f" />
<pointer-type-def type-id="8ccb272f" size-in-bits="64" id="a8ce6cdf" />
<qualified-type-def type-id="97a5e8c8" const="yes" id="35e19c18" />
<pointer-type-def type-id="35e19c18" size-in-bits="64" id="0428e2b6" />
<qualified-type-def type-id="0d4b414b" const="yes" id="4f45a01b" />
<pointer-type-def type-id="4f45a01b" size-in-bits="64" id="fb9b2d23" />
<qualified-type-def type-id="d21ed925" const="yes" id="6cfcde95" />
<pointer-type-def type-id="6cfcde95" size-in-bits="64" id="5112a6ad" />
<qualified-type-def type-id="55a73701" const="yes" id="46f5e9b1" />
<pointer-type-def type-id="46f5e9b1" size-in-bits="64" id="501ebf01" />
<qualified-type-def type-id="d0cf47b6" const="yes" id="c3f1eea6" />
<pointer-type-def type-id="c3f1eea6" size-in-bits="64" id="01da8664" />
<qualified-type-def type-id="512694ef" const="yes" id="717d9f5f" />
<pointer-type-def type-id="717d9f5f" size-in-bits="64" id="1dc2052f" />
<qualified-type-def type-id="4dd9785e" const="yes" id="b96b58ce" />
<pointer-type-def type-id="b96b58ce" size-in-bits="64" id="c7fceeec" />
<qualified-type-def type-id="19e82fc2" const="yes" id="c9a34992" />
<pointer-type-def type-id="c9a34992" size-in-bits="64" id="240d0ca8" />
<qualified-type-def type-id="91ef9106" const="yes" id="d7c47ab6" />
<pointer-type-def type-id="d7c47ab6" size-in-bits="64" id="464d0394" />
<qualified-type-def type-id="aeecd481" const="yes" id="73df33d1" />
<pointer-type-def type-id="73df33d1" size-in-bits="64" id="635ed421" />
<qualified-type-def type-id="f1684190" const="yes" id="363aca20" />
<pointer-type-def type-id="363aca20" size-in-bits="64" id="688c0dbe" />
<qualified-type-def type-id="73accc3b" const="yes" id="eb61d0ab" />
<pointer-type-def type-id="eb61d0ab" size-in-bits="64" id="0bfb3b13" />
<qualified-type-def type-id="a7ef3ed3" const="yes" id="fbf67c83" />
<pointer-type-def type-id="fbf67c83" size-in-bits="64" id="4e063e0b" />
<qualified-type-def type-id="6899edcb" const="yes" id="dd57acdb" />
<pointer-type-def type-id="dd57acdb" size-in-bits="64" id="62053f63" />
<pointer-type-def type-id="44a365ed" size-in-bits="64" id="fda07641" />
<qualified-type-def type-id="62053f63" const="yes" id="06cf86f8" />
<pointer-type-def type-id="06cf86f8" size-in-bits="64" id="8ab13c96" />
<qualified-type-def type-id="8f8b9406" const="yes" id="88b37af6" />
<pointer-type-def type-id="88b37af6" size-in-bits="64" id="0e8a6854" />
<qualified-type-def type-id="0e8a6854" const="yes" id="1e52541f" />
<pointer-type-def type-id="1e52541f" size-in-bits="64" id="f09a8f6f" />
<qualified-type-def type-id="539bb059" const="yes" id="67baffa9" />
<pointer-type-def type-id="67baffa9" size-in-bits="64" id="ce603b39" />
<qualified-type-def type-id="ce603b39" const="yes" id="ab23d4d6" />
<pointer-type-def type-id="ab23d4d6" size-in-bits="64" id="656848b4" />
<qualified-type-def type-id="87c08c90" const="yes" id="a2da3b40" />
<pointer-type-def type-id="a2da3b40" size-in-bits="64" id="c78b87de" />
<qualified-type-def type-id="c78b87de" const="yes" id="4d9bb8d1" />
<pointer-type-def type-id="4d9bb8d1" size-in-bits="64" id="27243321" />
<qualified-type-def type-id="95e97e5e" const="yes" id="2448a865" />
<pointer-type-def type-id="2448a865" size-in-bits="64" id="6d60f45d" />
<qualified-type-def type-id="3ff5601b" const="yes" id="922df12b" />
<pointer-type-def type-id="922df12b" size-in-bits="64" id="1f526493" />
<pointer-type-def type-id="052612c4" size-in-bits="64" id="5a5502e6" />
<pointer-type-def type-id="a0eb0f08" size-in-bits="64" id="7408d286" />
<pointer-type-def type-id="a6c45d85" size-in-bits="64" id="361f7a7d" />
<pointer-type-def type-id="5bf48c1c" size-in-bits="64" id="be772079" />
<pointer-type-def type-id="ed31a87d" size-in-bits="64" id="029d8758" />
<pointer-type-def type-id="155cb2b3" size-in-bits="64" id="bf4cd898" />
<pointer-type-def type-id="9ea3a7aa" size-in-bits="64" id="da6ff9a3" />
<pointer-type-def type-id="2a4e89aa" size-in-bits="64" id="bbe84db9" />
<pointer-type-def type-id="17f39070" size-in-bits="64" id="16eb7299" />
<pointer-type-def type-id="b5ce7109" size-in-bits="64" id="2482c45c" />
<pointer-type-def type-id="4c08c6d1" size-in-bits="64" id="c915b2c0" />
<pointer-type-def type-id="c2221350" size-in-bits="64" id="7b45368b" />
<pointer-type-def type-id="d2492d0e" size-in-bits="64" id="14212bf3" />
<pointer-type-def type-id="ba7ecb38" size-in-bits="64" id="1f742d32" />
<qualified-type-def type-id="14212bf3" const="yes" id="01031508" />
<pointer-type-def type-id="01031508" size-in-bits="64" id="b9da4486" />
<pointer-type-def type-id="14212bf3" size-in-bits="64" id="8938069b" />
<pointer-type-def type-id="33961eac" size-in-bits="64" id="bf45c2a3" />
<pointer-type-def type-id="679e5c8f" size-in-bits="64" id="b0f90c8a" />
<pointer-type-def type-id="c500c750" size-in-bits="64" id="2cbda9bf" />
<pointer-type-def type-id="3f246399" size-in-bits="64" id="1dadd1fa" />
<pointer-type-def type-id="b9f9eff2" size-in-bits="64" id="ad32efd5" />
<pointer-type-def type-id="f24a7d5f" size-in-bits="64" id="3b9f5dca" />
<pointer-type-def type-id="8c64a87f" size-in-bits="64" id="d8ea14ae" />
<pointer-type-def type-id="d21ed925" size-in-bits="64" id="02be3db8" />
<pointer-type-def type-id="55a73701" size-in-bits="64" id="ffb28f24" />
<pointer-type-def type-id="d0cf47b6" size-in-bits="64" id="0c49f3bd" />
<pointer-type-def type-id="aeecd481" size-in-bits="64" id="3648d304" />
<pointer-type-def type-id="70eee3df" size-in-bits="64" id="2aa99500" />
<pointer-type-def type-id="6899edcb" size-in-bits="64" id="f28c9488" />
<pointer-type-def type-id="720c6c5b" size-in-bits="64" id="f8ac12b6" />
<qualified-type-def type-id="f8ac12b6" const="yes" id="1b7f55a9" />
<pointer-type-def type-id="1b7f55a9" size-in-bits="64" id="cc739d39" />
<pointer-type-def type-id="c816521e" size-in-bits="64" id="c2b61711" />
<pointer-type-def type-id="be49f60b" size-in-bits="64" id="3f80ef82" />
<pointer-type-def type-id="3f80ef82" size-in-bits="64" id="9ff94578" />
<pointer-type-def type-id="95e97e5e" size-in-bits="64" id="7292109c" />
<pointer-type-def type-id="9da381c4" size-in-bits="64" id="cb785ebf" />
<pointer-type-def type-id="b59d7dce" size-in-bits="64" id="78c01427" />
<pointer-type-def type-id="d610be17" size-in-bits="64" id="ebdef633" />
<pointer-type-def type-id="fa487556" size-in-bits="64" id="7fdf83a8" />
<pointer-type-def type-id="d3268a68" size-in-bits="64" id="948119a2" />
<pointer-type-def type-id="fda39aa9" size-in-bits="64" id="8102f025" />
<pointer-type-def type-id="2e365779" size-in-bits="64" id="b2ff8355" />
<pointer-type-def type-id="7bc2e11d" size-in-bits="64" id="783524c1" />
<pointer-type-def type-id="7fe96f72" size-in-bits="64" id="7940705c" />
<pointer-type-def type-id="1e9a8694" size-in-bits="64" id="d765f366" />
<pointer-type-def type-id="2a8bd471" size-in-bits="64" id="533a25ed" />
<pointer-type-def type-id="8773a9ec" size-in-bits="64" id="1dc37416" />
<pointer-type-def type-id="7bb15c8a" size-in-bits="64" id="c26b17d4" />
<pointer-type-def type-id="c039af2e" size-in-bits="64" id="debb4ee8" />
<pointer-type-def type-id="7fd8e262" size-in-bits="64" id="cf6923d4" />
<pointer-type-def type-id="d877a31e" size-in-bits="64" id="dde990e8" />
<pointer-type-def type-id="d3554da0" size-in-bits="64" id="58c2ecf2" />
<pointer-type-def type-id="48b5725f" size-in-bits="64" id="eaa32e2f" />
<pointer-type-def type-id="372c10fc" size-in-bits="64" id="71b26e6e" />
<qualified-type-def type-id="eaa32e2f" const="yes" id="83be723c" />
<pointer-type-def type-id="83be723c" size-in-bits="64" id="7acd98a2" />
<pointer-type-def type-id="eaa32e2f" size-in-bits="64" id="63e171df" />
<class-decl name="fxq_config" is-struct="yes" visibility="default" is-declaration-only="yes" id="325faf61" />
<class-decl name="fxq_context" is-struct="yes" visibility="default" is-declaration-only="yes" id="1cd6678a" />
<class-decl name="fxq_graph" is-struct="yes" visibility="default" is-declaration-only="yes" id="4e537af1" />
<class-decl name="fxq_kernel_set" is-struct="yes" visibility="default" is-declaration-only="yes" id="127862b5" />
<class-decl name="fxq_match" is-struct="yes" visibility="default" is-declaration-only="yes" id="627f2f94" />
<class-decl name="fxq_node" is-struct="yes" visibility="default" is-declaration-only="yes" id="7168a873" />
<class-decl name="fxq_pass_args" is-struct="yes" visibility="default" is-declaration-only="yes" id="8063be8e" />
<class-decl name="fxq_program" is-struct="yes" visibility="default" is-declaration-only="yes" id="b8a11215" />
<class-decl name="fxq_rules" is-struct="yes" visibility="default" is-declaration-only="yes" id="afcbe2ea" />
<class-decl name="fxq_session" is-struct="yes" visibility="default" is-declaration-only="yes" id="e8ffe34d" />
<class-decl name="fxq_stats" is-struct="yes" visibility="default" is-declaration-only="yes" id="d54fae1e" />
<type-decl name="void" id="48b5725f" />
<function-decl name="fxq_layer_arg" mangled-name="fxq_layer_arg" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_layer_arg@@FXQ_0.1">
<parameter type-id="baa238df" />
<parameter type-id="80f4b756" />
<return type-id="f8ac12b6" />
</function-decl>
<function-decl name="fxq_layer_value" mangled-name="fxq_layer_value" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_layer_value@@FXQ_0.1">
<parameter type-id="baa238df" />
<parameter type-id="a0eb2abc" />
<return type-id="f8ac12b6" />
</function-decl>
<function-decl name="fxq_layer_literal" mangled-name="fxq_layer_literal" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_layer_literal@@FXQ_0.1">
<parameter type-id="baa238df" />
<parameter type-id="a0eb2abc" />
<parameter type-id="80f4b756" />
<return type-id="4c08c6d1" />
</function-decl>
<function-decl name="fxq_kernel_literal" mangled-name="fxq_kernel_literal" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_kernel_literal@@FXQ_0.2">
<parameter type-id="3e69f479" />
<parameter type-id="80f4b756" />
<return type-id="4c08c6d1" />
</function-decl>
<function-decl name="fxq_kernel_packed_memory" mangled-name="fxq_kernel_packed_memory" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_kernel_packed_memory@@FXQ_0.2">
<parameter type-id="3e69f479" />
<parameter type-id="b59d7dce" />
<return type-id="eaa32e2f" />
</function-decl>
<function-decl name="fxq_kernel_parallel" mangled-name="fxq_kernel_parallel" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_kernel_parallel@@FXQ_0.2">
<parameter type-id="c078acd2" />
<parameter type-id="9da381c4" />
<parameter type-id="2482c45c" />
<parameter type-id="eaa32e2f" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_register_backend" mangled-name="fxq_register_backend" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_register_backend@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="143b6c30" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_register_converter" mangled-name="fxq_register_converter" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_register_converter@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<parameter type-id="dcb2302c" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_partition_new" mangled-name="fxq_partition_new" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_partition_new@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="1afa9dd8" />
<return type-id="2cbda9bf" />
</function-decl>
<function-decl name="fxq_partition_free" mangled-name="fxq_partition_free" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_partition_free@@FXQ_0.1">
<parameter type-id="2cbda9bf" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_config_load" mangled-name="fxq_config_load" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_config_load@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<parameter type-id="13956559" />
<return type-id="be772079" />
</function-decl>
<function-decl name="fxq_config_free" mangled-name="fxq_config_free" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_config_free@@FXQ_0.1">
<parameter type-id="be772079" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_config_section" mangled-name="fxq_config_section" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_config_section@@FXQ_0.1">
<parameter type-id="4c7c8312" />
<parameter type-id="95e97e5e" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_config_settings" mangled-name="fxq_config_settings" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_config_settings@@FXQ_0.1">
<parameter type-id="4c7c8312" />
<parameter type-id="80f4b756" />
<parameter type-id="7292109c" />
<return type-id="c7fceeec" />
</function-decl>
<function-decl name="fxq_config_text" mangled-name="fxq_config_text" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_config_text@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="c7fceeec" />
<parameter type-id="95e97e5e" />
<return type-id="26a90f95" />
</function-decl>
<function-decl name="fxq_config_save" mangled-name="fxq_config_save" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_config_save@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<parameter type-id="c7fceeec" />
<parameter type-id="95e97e5e" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_target_load" mangled-name="fxq_target_load" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_target_load@@FXQ_0.2">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_target_parse" mangled-name="fxq_target_parse" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_target_parse@@FXQ_0.2">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<parameter type-id="80f4b756" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_target_text" mangled-name="fxq_target_text" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_target_text@@FXQ_0.2">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<return type-id="26a90f95" />
</function-decl>
<function-decl name="fxq_version" mangled-name="fxq_version" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_version@@FXQ_0.1">
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_context_new" mangled-name="fxq_context_new" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_context_new@@FXQ_0.1">
<parameter type-id="ab7721b6" />
<return type-id="029d8758" />
</function-decl>
<function-decl name="fxq_context_free" mangled-name="fxq_context_free" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_context_free@@FXQ_0.1">
<parameter type-id="029d8758" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_error_status" mangled-name="fxq_error_status" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_error_status@@FXQ_0.1">
<parameter type-id="4bb662c5" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_error_message" mangled-name="fxq_error_message" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_error_message@@FXQ_0.1">
<parameter type-id="4bb662c5" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_error_reason" mangled-name="fxq_error_reason" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_error_reason@@FXQ_0.2">
<parameter type-id="4bb662c5" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_error_node" mangled-name="fxq_error_node" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_error_node@@FXQ_0.1">
<parameter type-id="4bb662c5" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_error_cause" mangled-name="fxq_error_cause" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_error_cause@@FXQ_0.2">
<parameter type-id="4bb662c5" />
<parameter type-id="cb785ebf" />
<return type-id="07808e71" />
</function-decl>
<function-decl name="fxq_error_clear" mangled-name="fxq_error_clear" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_error_clear@@FXQ_0.1">
<parameter type-id="029d8758" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_error_set" mangled-name="fxq_error_set" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_error_set@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="58d7c2bc" />
<parameter type-id="80f4b756" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_data_open" mangled-name="fxq_data_open" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_data_open@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="80f4b756" />
<parameter type-id="7c1debab" />
<return type-id="ffb28f24" />
</function-decl>
<function-decl name="fxq_data_from_arrays" mangled-name="fxq_data_from_arrays" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_data_from_arrays@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="62053f63" />
<parameter type-id="9da381c4" />
<parameter type-id="7c1debab" />
<return type-id="ffb28f24" />
</function-decl>
<function-decl name="fxq_data_free" mangled-name="fxq_data_free" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_data_free@@FXQ_0.1">
<parameter type-id="ffb28f24" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_save_arrays" mangled-name="fxq_save_arrays" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_save_arrays@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<parameter type-id="13956559" />
<parameter type-id="62053f63" />
<parameter type-id="95e97e5e" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_set_input_type" mangled-name="fxq_set_input_type" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_set_input_type@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="ed3c35f2" />
<parameter type-id="501ebf01" />
<parameter type-id="7c1debab" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_save_xml" mangled-name="fxq_save_xml" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_save_xml@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="80f4b756" />
<parameter type-id="f0981eec" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_is_xml" mangled-name="fxq_is_xml" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_is_xml@@FXQ_0.1">
<parameter type-id="eaa32e2f" />
<parameter type-id="b59d7dce" />
<return type-id="c894953d" />
</function-decl>
<function-decl name="fxq_load_xml" mangled-name="fxq_load_xml" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_load_xml@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<return type-id="bbe84db9" />
</function-decl>
<function-decl name="fxq_save_drawing" mangled-name="fxq_save_drawing" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_save_drawing@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="80f4b756" />
<parameter type-id="d16b12e1" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_save_report" mangled-name="fxq_save_report" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_save_report@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="80f4b756" />
<parameter type-id="80f4b756" />
<parameter type-id="d16b12e1" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_save_plan" mangled-name="fxq_save_plan" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_save_plan@@FXQ_0.2">
<parameter type-id="029d8758" />
<parameter type-id="eca168b9" />
<parameter type-id="80f4b756" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_plan_text" mangled-name="fxq_plan_text" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_plan_text@@FXQ_0.2">
<parameter type-id="029d8758" />
<parameter type-id="eca168b9" />
<return type-id="26a90f95" />
</function-decl>
<function-decl name="fxq_summary_text" mangled-name="fxq_summary_text" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_summary_text@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="80f4b756" />
<return type-id="26a90f95" />
</function-decl>
<function-decl name="fxq_diff_text" mangled-name="fxq_diff_text" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_diff_text@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="cc840770" />
<return type-id="26a90f95" />
</function-decl>
<function-decl name="fxq_graph_insert_before" mangled-name="fxq_graph_insert_before" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_insert_before@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="14212bf3" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_graph_insert_after" mangled-name="fxq_graph_insert_after" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_insert_after@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="14212bf3" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_graph_suggest_name" mangled-name="fxq_graph_suggest_name" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_suggest_name@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="80f4b756" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_node_set_arg" mangled-name="fxq_node_set_arg" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_set_arg@@FXQ_0.1">
<parameter type-id="14212bf3" />
<parameter type-id="95e97e5e" />
<parameter type-id="14212bf3" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_node_replace_uses" mangled-name="fxq_node_replace_uses" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_replace_uses@@FXQ_0.1">
<parameter type-id="14212bf3" />
<parameter type-id="14212bf3" />
<parameter type-id="05d63a91" />
<parameter type-id="eaa32e2f" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_node_erase" mangled-name="fxq_node_erase" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_erase@@FXQ_0.1">
<parameter type-id="14212bf3" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_graph_extract" mangled-name="fxq_graph_extract" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_extract@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="b9da4486" />
<parameter type-id="95e97e5e" />
<parameter type-id="b9da4486" />
<parameter type-id="95e97e5e" />
<return type-id="bbe84db9" />
</function-decl>
<function-decl name="fxq_node_set_data" mangled-name="fxq_node_set_data" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_set_data@@FXQ_0.1">
<parameter type-id="14212bf3" />
<parameter type-id="eaa32e2f" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_node_data" mangled-name="fxq_node_data" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_data@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<return type-id="eaa32e2f" />
</function-decl>
<function-decl name="fxq_node_operand" mangled-name="fxq_node_operand" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_operand@@FXQ_0.2">
<parameter type-id="a0eb2abc" />
<parameter type-id="80f4b756" />
<parameter type-id="b0f90c8a" />
<return type-id="c894953d" />
</function-decl>
<function-decl name="fxq_is_native" mangled-name="fxq_is_native" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_is_native@@FXQ_0.1">
<parameter type-id="eaa32e2f" />
<parameter type-id="b59d7dce" />
<return type-id="c894953d" />
</function-decl>
<function-decl name="fxq_load" mangled-name="fxq_load" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_load@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<return type-id="bbe84db9" />
</function-decl>
<function-decl name="fxq_parse" mangled-name="fxq_parse" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_parse@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<return type-id="bbe84db9" />
</function-decl>
<function-decl name="fxq_add_statement" mangled-name="fxq_add_statement" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_add_statement@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="80f4b756" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_save" mangled-name="fxq_save" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_save@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="80f4b756" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_save_text" mangled-name="fxq_save_text" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_save_text@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="80f4b756" />
<parameter type-id="f0981eec" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_graph_text" mangled-name="fxq_graph_text" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_text@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="f0981eec" />
<return type-id="26a90f95" />
</function-decl>
<function-decl name="fxq_node_text" mangled-name="fxq_node_text" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_text@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<parameter type-id="f0981eec" />
<return type-id="26a90f95" />
</function-decl>
<function-decl name="fxq_type_text" mangled-name="fxq_type_text" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_type_text@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="62053f63" />
<return type-id="26a90f95" />
</function-decl>
<function-decl name="fxq_literal_text" mangled-name="fxq_literal_text" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_literal_text@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="c53adb11" />
<return type-id="26a90f95" />
</function-decl>
<function-decl name="fxq_elements_text" mangled-name="fxq_elements_text" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_elements_text@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<parameter type-id="f0981eec" />
<return type-id="26a90f95" />
</function-decl>
<function-decl name="fxq_text_free" mangled-name="fxq_text_free" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_text_free@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="26a90f95" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_check_output" mangled-name="fxq_check_output" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_check_output@@FXQ_0.2">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_save_bytes" mangled-name="fxq_save_bytes" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_save_bytes@@FXQ_0.2">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<parameter type-id="eaa32e2f" />
<parameter type-id="b59d7dce" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_graph_new" mangled-name="fxq_graph_new" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_new@@FXQ_0.1">
<parameter type-id="029d8758" />
<return type-id="bbe84db9" />
</function-decl>
<function-decl name="fxq_graph_clone" mangled-name="fxq_graph_clone" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_clone@@FXQ_0.1">
<parameter type-id="cc840770" />
<return type-id="bbe84db9" />
</function-decl>
<function-decl name="fxq_graph_clone_into" mangled-name="fxq_graph_clone_into" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_clone_into@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="cc840770" />
<return type-id="bbe84db9" />
</function-decl>
<function-decl name="fxq_graph_clone_pinned" mangled-name="fxq_graph_clone_pinned" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_clone_pinned@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="3d5e416a" />
<parameter type-id="95e97e5e" />
<return type-id="bbe84db9" />
</function-decl>
<function-decl name="fxq_graph_free" mangled-name="fxq_graph_free" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_free@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_graph_context" mangled-name="fxq_graph_context" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_context@@FXQ_0.1">
<parameter type-id="cc840770" />
<return type-id="029d8758" />
</function-decl>
<function-decl name="fxq_graph_verify" mangled-name="fxq_graph_verify" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_verify@@FXQ_0.1">
<parameter type-id="cc840770" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_dim_is_constant" mangled-name="fxq_dim_is_constant" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_dim_is_constant@@FXQ_0.1">
<parameter type-id="b5cc95b4" />
<return type-id="c894953d" />
</function-decl>
<function-decl name="fxq_dim_symbol" mangled-name="fxq_dim_symbol" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_dim_symbol@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="80f4b756" />
<return type-id="b5cc95b4" />
</function-decl>
<function-decl name="fxq_dim_apply" mangled-name="fxq_dim_apply" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_dim_apply@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="a817a5fe" />
<parameter type-id="b5cc95b4" />
<parameter type-id="b5cc95b4" />
<return type-id="b5cc95b4" />
</function-decl>
<function-decl name="fxq_add_input" mangled-name="fxq_add_input" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_add_input@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="80f4b756" />
<parameter type-id="62053f63" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_add_constant" mangled-name="fxq_add_constant" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_add_constant@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="80f4b756" />
<parameter type-id="62053f63" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_add_blank_constant" mangled-name="fxq_add_blank_constant" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_add_blank_constant@@FXQ_0.2">
<parameter type-id="bbe84db9" />
<parameter type-id="80f4b756" />
<parameter type-id="62053f63" />
<parameter type-id="63e171df" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_add_call" mangled-name="fxq_add_call" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_add_call@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="80f4b756" />
<parameter type-id="b9da4486" />
<parameter type-id="95e97e5e" />
<parameter type-id="c53adb11" />
<parameter type-id="95e97e5e" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_add_output" mangled-name="fxq_add_output" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_add_output@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="80f4b756" />
<parameter type-id="14212bf3" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_graph_set_squeezed_axes" mangled-name="fxq_graph_set_squeezed_axes" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_set_squeezed_axes@@FXQ_0.2">
<parameter type-id="bbe84db9" />
<parameter type-id="95e97e5e" />
<parameter type-id="f0981eec" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_graph_set_origin" mangled-name="fxq_graph_set_origin" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_set_origin@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="80f4b756" />
<parameter type-id="80f4b756" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_graph_add_source" mangled-name="fxq_graph_add_source" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_add_source@@FXQ_0.2">
<parameter type-id="bbe84db9" />
<parameter type-id="eaa32e2f" />
<parameter type-id="b59d7dce" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_node_fold" mangled-name="fxq_node_fold" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_fold@@FXQ_0.1">
<parameter type-id="14212bf3" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_graph_set_metadata" mangled-name="fxq_graph_set_metadata" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_set_metadata@@FXQ_0.2">
<parameter type-id="bbe84db9" />
<parameter type-id="80f4b756" />
<parameter type-id="80f4b756" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_graph_metadata_key" mangled-name="fxq_graph_metadata_key" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_metadata_key@@FXQ_0.2">
<parameter type-id="cc840770" />
<parameter type-id="95e97e5e" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_graph_metadata_value" mangled-name="fxq_graph_metadata_value" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_metadata_value@@FXQ_0.2">
<parameter type-id="cc840770" />
<parameter type-id="95e97e5e" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_graph_input_count" mangled-name="fxq_graph_input_count" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_input_count@@FXQ_0.1">
<parameter type-id="cc840770" />
<return type-id="95e97e5e" />
</function-decl>
<function-decl name="fxq_graph_input" mangled-name="fxq_graph_input" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_input@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="95e97e5e" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_graph_output_count" mangled-name="fxq_graph_output_count" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_output_count@@FXQ_0.1">
<parameter type-id="cc840770" />
<return type-id="95e97e5e" />
</function-decl>
<function-decl name="fxq_graph_output" mangled-name="fxq_graph_output" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_output@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="95e97e5e" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_graph_output_name" mangled-name="fxq_graph_output_name" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_output_name@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="95e97e5e" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_graph_squeezed_axes" mangled-name="fxq_graph_squeezed_axes" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_squeezed_axes@@FXQ_0.2">
<parameter type-id="cc840770" />
<parameter type-id="95e97e5e" />
<return type-id="f0981eec" />
</function-decl>
<function-decl name="fxq_graph_first" mangled-name="fxq_graph_first" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_first@@FXQ_0.1">
<parameter type-id="cc840770" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_graph_last" mangled-name="fxq_graph_last" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_last@@FXQ_0.1">
<parameter type-id="cc840770" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_node_next" mangled-name="fxq_node_next" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_next@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_node_previous" mangled-name="fxq_node_previous" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_previous@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_graph_find" mangled-name="fxq_graph_find" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_find@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="80f4b756" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_graph_attr" mangled-name="fxq_graph_attr" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_attr@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="80f4b756" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_graph_fresh_attr_name" mangled-name="fxq_graph_fresh_attr_name" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_fresh_attr_name@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="80f4b756" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_node_get_kind" mangled-name="fxq_node_get_kind" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_get_kind@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<return type-id="0e29a009" />
</function-decl>
<function-decl name="fxq_node_kind_name" mangled-name="fxq_node_kind_name" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_kind_name@@FXQ_0.1">
<parameter type-id="0e29a009" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_graph_id_limit" mangled-name="fxq_graph_id_limit" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_id_limit@@FXQ_0.1">
<parameter type-id="cc840770" />
<return type-id="b59d7dce" />
</function-decl>
<function-decl name="fxq_node_id" mangled-name="fxq_node_id" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_id@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<return type-id="b59d7dce" />
</function-decl>
<function-decl name="fxq_node_name" mangled-name="fxq_node_name" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_name@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_node_target" mangled-name="fxq_node_target" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_target@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_node_is_call" mangled-name="fxq_node_is_call" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_is_call@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<parameter type-id="80f4b756" />
<return type-id="c894953d" />
</function-decl>
<function-decl name="fxq_node_origin" mangled-name="fxq_node_origin" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_origin@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_node_scope" mangled-name="fxq_node_scope" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_scope@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_node_tensor" mangled-name="fxq_node_tensor" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_tensor@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<return type-id="62053f63" />
</function-decl>
<function-decl name="fxq_node_item" mangled-name="fxq_node_item" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_item@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<parameter type-id="95e97e5e" />
<return type-id="62053f63" />
</function-decl>
<function-decl name="fxq_node_arg_count" mangled-name="fxq_node_arg_count" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_arg_count@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<return type-id="95e97e5e" />
</function-decl>
<function-decl name="fxq_node_arg" mangled-name="fxq_node_arg" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_arg@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<parameter type-id="95e97e5e" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_node_users" mangled-name="fxq_node_users" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_users@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<parameter type-id="8938069b" />
<parameter type-id="95e97e5e" />
<return type-id="95e97e5e" />
</function-decl>
<function-decl name="fxq_node_literal" mangled-name="fxq_node_literal" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_literal@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<parameter type-id="95e97e5e" />
<parameter type-id="c915b2c0" />
<return type-id="c894953d" />
</function-decl>
<function-decl name="fxq_node_find_literal" mangled-name="fxq_node_find_literal" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_find_literal@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<parameter type-id="80f4b756" />
<parameter type-id="c915b2c0" />
<return type-id="c894953d" />
</function-decl>
<function-decl name="fxq_measure_harm" mangled-name="fxq_measure_harm" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_measure_harm@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="cc840770" />
<parameter type-id="501ebf01" />
<parameter type-id="b1190cd5" />
<return type-id="16eb7299" />
</function-decl>
<function-decl name="fxq_harm_free" mangled-name="fxq_harm_free" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_harm_free@@FXQ_0.1">
<parameter type-id="16eb7299" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_import" mangled-name="fxq_import" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_import@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<parameter type-id="eb4e911c" />
<return type-id="bbe84db9" />
</function-decl>
<function-decl name="fxq_export_onnx" mangled-name="fxq_export_onnx" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_export_onnx@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="80f4b756" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_export_implicit" mangled-name="fxq_export_implicit" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_export_implicit@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="80f4b756" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_emit_c" mangled-name="fxq_emit_c" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_emit_c@@FXQ_0.2">
<parameter type-id="cc840770" />
<parameter type-id="80f4b756" />
<parameter type-id="edf2896e" />
<parameter type-id="da6ff9a3" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_graph_cost" mangled-name="fxq_graph_cost" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_cost@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="62053f63" />
<parameter type-id="bf4cd898" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_graph_cost_on" mangled-name="fxq_graph_cost_on" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_cost_on@@FXQ_0.2">
<parameter type-id="cc840770" />
<parameter type-id="501ebf01" />
<parameter type-id="bf4cd898" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_partition_cost" mangled-name="fxq_partition_cost" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_partition_cost@@FXQ_0.2">
<parameter type-id="2c2f473e" />
<parameter type-id="62053f63" />
<parameter type-id="501ebf01" />
<parameter type-id="bf4cd898" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_graph_small_inputs" mangled-name="fxq_graph_small_inputs" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_small_inputs@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="f28c9488" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_graph_has_batch_axis" mangled-name="fxq_graph_has_batch_axis" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_graph_has_batch_axis@@FXQ_0.2">
<parameter type-id="cc840770" />
<parameter type-id="c894953d" />
<return type-id="c894953d" />
</function-decl>
<function-decl name="fxq_sqnr_db" mangled-name="fxq_sqnr_db" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_sqnr_db@@FXQ_0.1">
<parameter type-id="62053f63" />
<parameter type-id="62053f63" />
<return type-id="a0eb0f08" />
</function-decl>
<function-decl name="fxq_compare_outputs" mangled-name="fxq_compare_outputs" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_compare_outputs@@FXQ_0.1">
<parameter type-id="0c49f3bd" />
<parameter type-id="0c49f3bd" />
<parameter type-id="501ebf01" />
<parameter type-id="7408d286" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_op_namespace" mangled-name="fxq_op_namespace" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_op_namespace@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_op_has_arg" mangled-name="fxq_op_has_arg" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_op_has_arg@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<parameter type-id="80f4b756" />
<return type-id="c894953d" />
</function-decl>
<function-decl name="fxq_op_call_dim" mangled-name="fxq_op_call_dim" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_op_call_dim@@FXQ_0.1">
<parameter type-id="61250068" />
<parameter type-id="a817a5fe" />
<parameter type-id="b5cc95b4" />
<parameter type-id="b5cc95b4" />
<return type-id="b5cc95b4" />
</function-decl>
<function-decl name="fxq_register_op" mangled-name="fxq_register_op" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_register_op@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="1b3cfddd" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_run_passes" mangled-name="fxq_run_passes" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_run_passes@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="80f4b756" />
<parameter type-id="3c53c670" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_pass_arg" mangled-name="fxq_pass_arg" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_pass_arg@@FXQ_0.1">
<parameter type-id="97ee77e9" />
<parameter type-id="80f4b756" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_register_pass" mangled-name="fxq_register_pass" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_register_pass@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="2f2002c3" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_pass_name" mangled-name="fxq_pass_name" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_pass_name@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="95e97e5e" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_pass_summary" mangled-name="fxq_pass_summary" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_pass_summary@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="95e97e5e" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_plan_new" mangled-name="fxq_plan_new" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_plan_new@@FXQ_0.2">
<parameter type-id="0c49f3bd" />
<parameter type-id="62053f63" />
<parameter type-id="95e97e5e" />
<return type-id="1dadd1fa" />
</function-decl>
<function-decl name="fxq_plan_free" mangled-name="fxq_plan_free" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_plan_free@@FXQ_0.2">
<parameter type-id="1dadd1fa" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_quantize_check" mangled-name="fxq_quantize_check" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_quantize_check@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="9e606456" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_quantize" mangled-name="fxq_quantize" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_quantize@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="501ebf01" />
<parameter type-id="9e606456" />
<return type-id="bbe84db9" />
</function-decl>
<function-decl name="fxq_calibrate" mangled-name="fxq_calibrate" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_calibrate@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="501ebf01" />
<parameter type-id="9e606456" />
<return type-id="3648d304" />
</function-decl>
<function-decl name="fxq_stats_free" mangled-name="fxq_stats_free" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_stats_free@@FXQ_0.1">
<parameter type-id="3648d304" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_stats_merge" mangled-name="fxq_stats_merge" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_stats_merge@@FXQ_0.1">
<parameter type-id="3648d304" />
<parameter type-id="635ed421" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_stats_save" mangled-name="fxq_stats_save" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_stats_save@@FXQ_0.1">
<parameter type-id="635ed421" />
<parameter type-id="80f4b756" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_stats_load" mangled-name="fxq_stats_load" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_stats_load@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<return type-id="3648d304" />
</function-decl>
<function-decl name="fxq_stats_sample_count" mangled-name="fxq_stats_sample_count" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_stats_sample_count@@FXQ_0.1">
<parameter type-id="635ed421" />
<return type-id="9da381c4" />
</function-decl>
<function-decl name="fxq_prepare" mangled-name="fxq_prepare" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_prepare@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="9e606456" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_convert" mangled-name="fxq_convert" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_convert@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="635ed421" />
<parameter type-id="9e606456" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_register_observer" mangled-name="fxq_register_observer" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_register_observer@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="fcc69a76" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_register_quantized_op" mangled-name="fxq_register_quantized_op" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_register_quantized_op@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="dbcc46bb" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_node_qparams" mangled-name="fxq_node_qparams" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_qparams@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<parameter type-id="3b9f5dca" />
<return type-id="c894953d" />
</function-decl>
<function-decl name="fxq_node_dynamic_range" mangled-name="fxq_node_dynamic_range" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_node_dynamic_range@@FXQ_0.1">
<parameter type-id="a0eb2abc" />
<parameter type-id="d8ea14ae" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_calibration_table_text" mangled-name="fxq_calibration_table_text" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_calibration_table_text@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="a8ce6cdf" />
<parameter type-id="95e97e5e" />
<return type-id="26a90f95" />
</function-decl>
<function-decl name="fxq_match_root" mangled-name="fxq_match_root" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_match_root@@FXQ_0.1">
<parameter type-id="61bc01ab" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_match_value" mangled-name="fxq_match_value" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_match_value@@FXQ_0.1">
<parameter type-id="61bc01ab" />
<parameter type-id="80f4b756" />
<return type-id="14212bf3" />
</function-decl>
<function-decl name="fxq_match_user" mangled-name="fxq_match_user" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_match_user@@FXQ_0.1">
<parameter type-id="61bc01ab" />
<return type-id="eaa32e2f" />
</function-decl>
<function-decl name="fxq_rules_new" mangled-name="fxq_rules_new" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_rules_new@@FXQ_0.1">
<parameter type-id="029d8758" />
<return type-id="02be3db8" />
</function-decl>
<function-decl name="fxq_rules_free" mangled-name="fxq_rules_free" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_rules_free@@FXQ_0.1">
<parameter type-id="02be3db8" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_rules_add" mangled-name="fxq_rules_add" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_rules_add@@FXQ_0.1">
<parameter type-id="02be3db8" />
<parameter type-id="0428e2b6" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_rules_add_guard" mangled-name="fxq_rules_add_guard" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_rules_add_guard@@FXQ_0.1">
<parameter type-id="02be3db8" />
<parameter type-id="80f4b756" />
<parameter type-id="592b524c" />
<parameter type-id="eaa32e2f" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_rules_load" mangled-name="fxq_rules_load" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_rules_load@@FXQ_0.1">
<parameter type-id="02be3db8" />
<parameter type-id="80f4b756" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_rewrite" mangled-name="fxq_rewrite" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_rewrite@@FXQ_0.1">
<parameter type-id="bbe84db9" />
<parameter type-id="5112a6ad" />
<return type-id="9da381c4" />
</function-decl>
<function-decl name="fxq_isa_name" mangled-name="fxq_isa_name" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_isa_name@@FXQ_0.1">
<parameter type-id="95e97e5e" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_isa_available" mangled-name="fxq_isa_available" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_isa_available@@FXQ_0.1">
<parameter type-id="80f4b756" />
<return type-id="c894953d" />
</function-decl>
<function-decl name="fxq_compile" mangled-name="fxq_compile" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_compile@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="1afa9dd8" />
<return type-id="ad32efd5" />
</function-decl>
<function-decl name="fxq_program_free" mangled-name="fxq_program_free" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_program_free@@FXQ_0.1">
<parameter type-id="ad32efd5" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_program_isa" mangled-name="fxq_program_isa" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_program_isa@@FXQ_0.1">
<parameter type-id="8ba75798" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_session_new" mangled-name="fxq_session_new" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_session_new@@FXQ_0.1">
<parameter type-id="029d8758" />
<parameter type-id="8ba75798" />
<parameter type-id="1dc2052f" />
<return type-id="0c49f3bd" />
</function-decl>
<function-decl name="fxq_session_free" mangled-name="fxq_session_free" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_session_free@@FXQ_0.1">
<parameter type-id="0c49f3bd" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_run" mangled-name="fxq_run" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_run@@FXQ_0.1">
<parameter type-id="0c49f3bd" />
<parameter type-id="62053f63" />
<parameter type-id="95e97e5e" />
<return type-id="62053f63" />
</function-decl>
<function-decl name="fxq_run_into" mangled-name="fxq_run_into" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_run_into@@FXQ_0.2">
<parameter type-id="0c49f3bd" />
<parameter type-id="62053f63" />
<parameter type-id="95e97e5e" />
<parameter type-id="67a5d1b2" />
<parameter type-id="95e97e5e" />
<parameter type-id="67a5d1b2" />
<return type-id="62053f63" />
</function-decl>
<function-decl name="fxq_run_sizes" mangled-name="fxq_run_sizes" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_run_sizes@@FXQ_0.2">
<parameter type-id="0c49f3bd" />
<parameter type-id="62053f63" />
<parameter type-id="95e97e5e" />
<parameter type-id="78c01427" />
<return type-id="62053f63" />
</function-decl>
<function-decl name="fxq_session_seed" mangled-name="fxq_session_seed" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_session_seed@@FXQ_0.2">
<parameter type-id="0c49f3bd" />
<parameter type-id="9c313c2d" />
<parameter type-id="9c313c2d" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_session_threads" mangled-name="fxq_session_threads" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_session_threads@@FXQ_0.1">
<parameter type-id="01da8664" />
<return type-id="95e97e5e" />
</function-decl>
<function-decl name="fxq_session_arena_bytes" mangled-name="fxq_session_arena_bytes" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_session_arena_bytes@@FXQ_0.1">
<parameter type-id="01da8664" />
<return type-id="b59d7dce" />
</function-decl>
<function-decl name="fxq_interpret" mangled-name="fxq_interpret" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_interpret@@FXQ_0.1">
<parameter type-id="cc840770" />
<parameter type-id="62053f63" />
<parameter type-id="95e97e5e" />
<parameter type-id="bf45c2a3" />
<parameter type-id="eaa32e2f" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_quantize_setting" mangled-name="fxq_quantize_setting" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_quantize_setting@@FXQ_0.2">
<parameter type-id="95e97e5e" />
<return type-id="240d0ca8" />
</function-decl>
<function-decl name="fxq_nearest_name" mangled-name="fxq_nearest_name" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_nearest_name@@FXQ_0.2">
<parameter type-id="80f4b756" />
<parameter type-id="13956559" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_keep_state" mangled-name="fxq_keep_state" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_keep_state@@FXQ_0.2">
<parameter type-id="0c49f3bd" />
<parameter type-id="464d0394" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_state_sources" mangled-name="fxq_state_sources" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_state_sources@@FXQ_0.2">
<parameter type-id="cc840770" />
<parameter type-id="464d0394" />
<parameter type-id="7292109c" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_state_length" mangled-name="fxq_state_length" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_state_length@@FXQ_0.2">
<parameter type-id="01da8664" />
<return type-id="9da381c4" />
</function-decl>
<function-decl name="fxq_state_truncate" mangled-name="fxq_state_truncate" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_state_truncate@@FXQ_0.2">
<parameter type-id="0c49f3bd" />
<parameter type-id="9da381c4" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_state_copy" mangled-name="fxq_state_copy" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_state_copy@@FXQ_0.2">
<parameter type-id="0c49f3bd" />
<parameter type-id="01da8664" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_state_get" mangled-name="fxq_state_get" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_state_get@@FXQ_0.2">
<parameter type-id="0c49f3bd" />
<parameter type-id="80f4b756" />
<return type-id="62053f63" />
</function-decl>
<function-decl name="fxq_state_set" mangled-name="fxq_state_set" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_state_set@@FXQ_0.2">
<parameter type-id="0c49f3bd" />
<parameter type-id="80f4b756" />
<parameter type-id="62053f63" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_stream_new" mangled-name="fxq_stream_new" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_stream_new@@FXQ_0.2">
<parameter type-id="cc840770" />
<parameter type-id="501ebf01" />
<parameter type-id="464d0394" />
<parameter type-id="9e606456" />
<return type-id="ffb28f24" />
</function-decl>
<function-decl name="fxq_stream_free" mangled-name="fxq_stream_free" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_stream_free@@FXQ_0.2">
<parameter type-id="ffb28f24" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_register_target" mangled-name="fxq_register_target" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_register_target@@FXQ_0.2">
<parameter type-id="029d8758" />
<parameter type-id="0bfb3b13" />
<return type-id="58d7c2bc" />
</function-decl>
<function-decl name="fxq_find_target" mangled-name="fxq_find_target" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_find_target@@FXQ_0.2">
<parameter type-id="029d8758" />
<parameter type-id="80f4b756" />
<return type-id="0bfb3b13" />
</function-decl>
<function-decl name="fxq_dtype_name" mangled-name="fxq_dtype_name" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_dtype_name@@FXQ_0.1">
<parameter type-id="ed3c35f2" />
<return type-id="80f4b756" />
</function-decl>
<function-decl name="fxq_dtype_size" mangled-name="fxq_dtype_size" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_dtype_size@@FXQ_0.1">
<parameter type-id="ed3c35f2" />
<return type-id="b59d7dce" />
</function-decl>
<function-decl name="fxq_tensor_count" mangled-name="fxq_tensor_count" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_tensor_count@@FXQ_0.1">
<parameter type-id="62053f63" />
<return type-id="9da381c4" />
</function-decl>
<function-decl name="fxq_tensor_bytes" mangled-name="fxq_tensor_bytes" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_tensor_bytes@@FXQ_0.1">
<parameter type-id="62053f63" />
<return type-id="b59d7dce" />
</function-decl>
<function-decl name="fxq_vectors_new" mangled-name="fxq_vectors_new" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_vectors_new@@FXQ_0.2">
<parameter type-id="cc840770" />
<parameter type-id="1afa9dd8" />
<parameter type-id="62053f63" />
<parameter type-id="95e97e5e" />
<return type-id="c2b61711" />
</function-decl>
<function-decl name="fxq_vectors_free" mangled-name="fxq_vectors_free" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_vectors_free@@FXQ_0.2">
<parameter type-id="c2b61711" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_judge" mangled-name="fxq_judge" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_judge@@FXQ_0.2">
<parameter type-id="cc840770" />
<parameter type-id="cc840770" />
<parameter type-id="501ebf01" />
<parameter type-id="c37bc346" />
<return type-id="3f80ef82" />
</function-decl>
<function-decl name="fxq_verdict_free" mangled-name="fxq_verdict_free" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_verdict_free@@FXQ_0.2">
<parameter type-id="3f80ef82" />
<return type-id="48b5725f" />
</function-decl>
<function-decl name="fxq_register_xnnpack" mangled-name="fxq_register_xnnpack" visibility="default" binding="global" size-in-bits="64" elf-symbol-id="fxq_register_xnnpack@@FXQ_0.1">
<parameter type-id="029d8758" />
<return type-id="58d7c2bc" />
</function-decl>
<var-decl name="fxq_dump_flag_values" type-id="624c68a7" mangled-name="fxq_dump_flag_values" visibility="default" elf-symbol-id="fxq_dump_flag_values@@FXQ_0.1" />
<var-decl name="fxq_setting_flag_values" type-id="469b4cfd" mangled-name="fxq_setting_flag_values" visibility="default" elf-symbol-id="fxq_setting_flag_values@@FXQ_0.1" />
<var-decl name="fxq_codes_flag_values" type-id="21cb8c9b" mangled-name="fxq_codes_flag_values" visibility="default" elf-symbol-id="fxq_codes_flag_values@@FXQ_0.1" />
<var-decl name="fxq_target_op_flag_values" type-id="447ee69e" mangled-name="fxq_target_op_flag_values" visibility="default" elf-symbol-id="fxq_target_op_flag_values@@FXQ_0.1" />
<var-decl name="fxq_target_flag_values" type-id="098f4a7e" mangled-name="fxq_target_flag_values" visibility="default" elf-symbol-id="fxq_target_flag_values@@FXQ_0.1" />
<function-type size-in-bits="64" id="8198392d">
<parameter type-id="c078acd2" />
<return type-id="c894953d" />
</function-type>
<function-type size-in-bits="64" id="5d23932a">
<parameter type-id="61bc01ab" />
<return type-id="c894953d" />
</function-type>
<function-type size-in-bits="64" id="6995b841">
<parameter type-id="eaa32e2f" />
<parameter type-id="80f4b756" />
<parameter type-id="9da381c4" />
<parameter type-id="9da381c4" />
<return type-id="c894953d" />
</function-type>
<function-type size-in-bits="64" id="7d3f658d">
<parameter type-id="eaa32e2f" />
<parameter type-id="a0eb2abc" />
<return type-id="c894953d" />
</function-type>
<function-type size-in-bits="64" id="9898e71b">
<parameter type-id="baa238df" />
<return type-id="80f4b756" />
</function-type>
<function-type size-in-bits="64" id="2df49196">
<parameter type-id="61250068" />
<return type-id="80f4b756" />
</function-type>
<function-type size-in-bits="64" id="362808ef">
<parameter type-id="7b45368b" />
<return type-id="80f4b756" />
</function-type>
<function-type size-in-bits="64" id="cacf0f16">
<parameter type-id="95e97e5e" />
<return type-id="80f4b756" />
</function-type>
<function-type size-in-bits="64" id="6b3daf14">
<parameter type-id="eaa32e2f" />
<parameter type-id="95e97e5e" />
<parameter type-id="63e171df" />
<return type-id="80f4b756" />
</function-type>
<function-type size-in-bits="64" id="44a365ed">
<parameter type-id="eaa32e2f" />
<parameter type-id="9da381c4" />
<return type-id="62053f63" />
</function-type>
<function-type size-in-bits="64" id="052612c4">
<parameter type-id="eaa32e2f" />
<parameter type-id="cc840770" />
<return type-id="a0eb0f08" />
</function-type>
<function-type size-in-bits="64" id="ba7ecb38">
<parameter type-id="bbe84db9" />
<parameter type-id="61bc01ab" />
<return type-id="14212bf3" />
</function-type>
<function-type size-in-bits="64" id="d610be17">
<parameter type-id="3e69f479" />
<parameter type-id="eaa32e2f" />
<return type-id="9da381c4" />
</function-type>
<function-type size-in-bits="64" id="fa487556">
<parameter type-id="3e69f479" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="d3268a68">
<parameter type-id="7b45368b" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="fda39aa9">
<parameter type-id="eaa32e2f" />
<parameter type-id="80f4b756" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="2e365779">
<parameter type-id="eaa32e2f" />
<parameter type-id="80f4b756" />
<parameter type-id="c894953d" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="33cb0424">
<parameter type-id="eaa32e2f" />
<parameter type-id="a0eb2abc" />
<parameter type-id="62053f63" />
<parameter type-id="95e97e5e" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="7bc2e11d">
<parameter type-id="eaa32e2f" />
<parameter type-id="30b89362" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="7fe96f72">
<parameter type-id="eaa32e2f" />
<parameter type-id="fb9b2d23" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="1e9a8694">
<parameter type-id="eaa32e2f" />
<parameter type-id="c7fceeec" />
<parameter type-id="9da381c4" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="2a8bd471">
<parameter type-id="eaa32e2f" />
<parameter type-id="688c0dbe" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="8773a9ec">
<parameter type-id="eaa32e2f" />
<parameter type-id="bbe84db9" />
<parameter type-id="97ee77e9" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="2922fb19">
<parameter type-id="eaa32e2f" />
<parameter type-id="95e97e5e" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="7bb15c8a">
<parameter type-id="eaa32e2f" />
<parameter type-id="95e97e5e" />
<parameter type-id="2aa99500" />
<parameter type-id="eaa32e2f" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="8570a21a">
<parameter type-id="eaa32e2f" />
<parameter type-id="9da381c4" />
<parameter type-id="95e97e5e" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="c039af2e">
<parameter type-id="eaa32e2f" />
<parameter type-id="eaa32e2f" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="7fd8e262">
<parameter type-id="eaa32e2f" />
<parameter type-id="eaa32e2f" />
<parameter type-id="bc47ccdc" />
<parameter type-id="9da381c4" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="d877a31e">
<parameter type-id="eaa32e2f" />
<parameter type-id="eaa32e2f" />
<parameter type-id="361f7a7d" />
<parameter type-id="361f7a7d" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="d3554da0">
<parameter type-id="eaa32e2f" />
<parameter type-id="eaa32e2f" />
<parameter type-id="eaa32e2f" />
<return type-id="48b5725f" />
</function-type>
<function-type size-in-bits="64" id="372c10fc">
<parameter type-id="eaa32e2f" />
<parameter type-id="b59d7dce" />
<parameter type-id="b59d7dce" />
<return type-id="eaa32e2f" />
</function-type>
</abi-instr>
</abi-corpus>
