// Calls every function that version 2 adds to the C API. Every later release must run it unchanged.
// usage: program GGUF_FILE BUNDLE_TO_WRITE

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kiln/c_api.h"

#define EXPECT(condition) expect(condition, #condition)
#define CALL(call) EXPECT((call) == KILN_OK)

enum { N = 8, K = 64, ROWS = 9 };

static const DLDataType f32 = {kDLFloat, 32, 1};
static const DLDataType u8 = {kDLUInt, 8, 1};

static void expect(int holds, const char* text) {
  if (holds) return;
  fprintf(stderr, "failed: %s; the last error is '%s'\n", text, kiln_last_error());
  exit(1);
}

static DLTensor tensor(void* data, DLDataType dtype, int ndim, int64_t* shape) {
  const DLTensor result = {
      .data = data, .device = {kDLCPU, 0}, .ndim = ndim, .dtype = dtype, .shape = shape};
  return result;
}

// Releases the result, and returns the number of its bytes.
static size_t expect_json(KilnResult* result, const char* part) {
  const char* json = NULL;
  size_t size = 0;
  CALL(kiln_result_read(result, &json, NULL, &size));
  expect(strstr(json, part) != NULL, part);
  kiln_result_release(result);
  return size;
}

static void read_checkpoint(const char* file) {
  KilnCheckpoint* checkpoint = NULL;
  KilnResult* result = NULL;
  CALL(kiln_checkpoint_open(file, &checkpoint));
  CALL(kiln_checkpoint_metadata(checkpoint, &result));
  expect_json(result, "general.architecture");
  CALL(kiln_checkpoint_entries(checkpoint, &result));
  expect_json(result, "\"blk.0.attn_norm.weight\"");
  CALL(kiln_checkpoint_tensor(checkpoint, "blk.0.attn_norm.weight", &result));
  EXPECT(expect_json(result, "\"f32\"") == 256 * sizeof(float));
  kiln_checkpoint_release(checkpoint);
}

static void compile(const char* operation, const KilnWeights* weights) {
  KilnCompileOptions options = kiln_compile_options();
  KilnResult* result = NULL;
  options.max_rows = 1;
  options.family = "portable";
  CALL(kiln_supports(operation, "x86", &options, &result));
  expect_json(result, "cpu-vector");
  options.family = NULL;
  options.choices = "{\"streams\": 2}";
  options.tuning_json = "{\"format\": \"kiln-tuning\", \"version\": 2, \"entries\": []}";
  CALL(kiln_schedule(operation, "x86", &options, &result));
  expect_json(result, "\"alternatives\"");
  CALL(kiln_compile(operation, "x86", &options, &result));
  EXPECT(expect_json(result, "\"entry\"") > 0);
  size_t size = 0;
  CALL(kiln_pack(weights, operation, "x86", NULL, &result));
  CALL(kiln_result_read(result, NULL, NULL, &size));
  EXPECT(size >= N * K / 2);
  kiln_result_release(result);
  CALL(kiln_operands(operation, &result));
  expect_json(result, "\"alpha\"");
}

static void multiply(const char* operation, const KilnWeights* weights, const char* bundle) {
  KilnDevice* device = NULL;
  KilnResult* target = NULL;
  const char* target_json = NULL;
  KilnCompileOptions options = kiln_compile_options();
  options.max_rows = ROWS;
  CALL(kiln_device_open("cpu", 0, &device));
  CALL(kiln_device_target(device, &target));
  CALL(kiln_result_read(target, &target_json, NULL, NULL));
  CALL(kiln_compile_bundle(&operation, 1, target_json, &options, bundle));
  kiln_result_release(target);

  KilnKernel* kernel = NULL;
  KilnResult* packed = NULL;
  const void* bytes = NULL;
  size_t packed_size = 0, workspace_size = 0;
  options.bundle_file = bundle;
  options.allow_compiling = 0;
  CALL(kiln_kernel_create(device, operation, &options, &kernel));
  CALL(kiln_kernel_pack(kernel, weights, &packed));
  CALL(kiln_result_read(packed, NULL, &bytes, &packed_size));
  CALL(kiln_kernel_workspace_size(kernel, ROWS, &workspace_size));

  static float x[ROWS * K], y[ROWS * N];
  for (int i = 0; i < ROWS * K; ++i) x[i] = 1;
  int64_t x_shape[] = {ROWS, K}, y_shape[] = {ROWS, N};
  int64_t sizes[] = {(int64_t)packed_size, (int64_t)workspace_size + 1};
  const DLTensor tensors[] = {tensor(x, f32, 2, x_shape), tensor(y, f32, 2, y_shape),
                              tensor(memcpy(malloc(packed_size), bytes, packed_size), u8, 1, sizes),
                              tensor(malloc(workspace_size + 1), u8, 1, sizes + 1)};
  const KilnOperand operands[] = {{"x", tensors, 0},
                                  {"y", tensors + 1, 0},
                                  {"weights", tensors + 2, 0},
                                  {.name = "alpha", .tensor = NULL, .number = 2}};
  const float parameter = 3;
  KilnArgs args = kiln_args();
  EXPECT(args.size == sizeof args && args.stream == NULL && args.overlap == 0);
  args.operands = operands;
  args.operand_count = 4;
  args.parameters = &parameter;
  args.parameter_count = 1;
  args.workspace = tensors + 3;
  CALL(kiln_kernel_launch(kernel, &args));
  EXPECT(y[0] == 2 * 7 * K + 3 && y[ROWS * N - 1] == y[0]);

  free(tensors[2].data);
  free(tensors[3].data);
  kiln_result_release(packed);
  kiln_kernel_release(kernel);
  kiln_device_release(device);
}

int main(int argc, char** argv) {
  EXPECT(argc == 3 && kiln_api_version() >= 2);
  read_checkpoint(argv[1]);

  static float matrix[N * K];
  for (int i = 0; i < N * K; ++i) matrix[i] = 7;
  int64_t shape[] = {N, K};
  const DLTensor dense = tensor(matrix, f32, 2, shape);
  KilnWeights* weights = NULL;
  KilnResult* type = NULL;
  const char* type_json = NULL;
  CALL(kiln_weights_quantize(&dense, NULL, &weights));
  CALL(kiln_weights_type(weights, &type));
  CALL(kiln_result_read(type, &type_json, NULL, NULL));

  static char operations[2][1024];
  for (int i = 0; i < 2; ++i) {
    snprintf(
        operations[i], sizeof operations[i],
        "{\"kind\": \"%s\", \"weights\": %s, \"dtype\": \"f32\", \"activation\": {\"expression\": "
        "\"x + c\", \"parameters\": [\"c\"], \"pairing\": \"gate-first\"}}",
        i == 0 ? "gemv" : "gemm", type_json);
  }
  compile(operations[0], weights);
  multiply(operations[1], weights, argv[2]);
  kiln_result_release(type);
  kiln_weights_release(weights);
  return 0;
}
