/*===- attnc_runtime.h - Load and launch compiled kernels ---------*- C -*-===*\
|*
|* The runtime loads an artifact (a PTX file that `attnc compile` wrote), checks
|* DLPack tensors against its manifest and launches it. It needs no LLVM, and
|* opens the CUDA driver on first use. Every function may be called from several
|* threads at once.
|*
\*===----------------------------------------------------------------------===*/

#ifndef ATTNC_RUNTIME_H
#define ATTNC_RUNTIME_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#define ATTNC_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum AttncStatus {
  ATTNC_OK = 0,
  /* The source is wrong, or cannot be built for the target. */
  ATTNC_ERROR_SOURCE = 1,
  /* The artifact is damaged, or of a newer format. */
  ATTNC_ERROR_ARTIFACT = 2,
  /* An argument is missing, unknown or does not fit the kernel. */
  ATTNC_ERROR_ARGUMENT = 3,
  /* There is no suitable GPU, or the driver reported a failure. */
  ATTNC_ERROR_DEVICE = 4,
  ATTNC_ERROR_INTERNAL = 5
} AttncStatus;

/* The message of this thread's latest failure, in UTF-8. */
ATTNC_API const char *attncLastError(void);

typedef enum AttncArgumentKind {
  ATTNC_TENSOR = 0,
  ATTNC_INTEGER = 1, /* also booleans */
  ATTNC_REAL = 2
} AttncArgumentKind;

/* Arguments are matched by name, in any order. */
typedef struct AttncArgument {
  const char *name;
  AttncArgumentKind kind;
  union {
    const DLTensor *tensor;
    int64_t integer;
    double real;
  } value;
} AttncArgument;

/* The target to compile for, for a CUDA device: a static string such as "sm_80".
 * The environment variable ATTNC_ARCH overrides it. */
ATTNC_API AttncStatus attncDeviceArch(int device, const char **arch);

typedef struct AttncModule AttncModule;

/* Reads an artifact. This needs no GPU: the code reaches a device on its first
 * launch there. `cubin` may be null; if given, it is the assembled form of this
 * PTX, and spares the driver that work. Both buffers are copied. */
ATTNC_API AttncStatus attncModuleLoad(const char *ptx, size_t ptxSize, const void *cubin, size_t cubinSize,
                                      AttncModule **module);

/* Reads NAME.ptx, and NAME.cubin if it lies beside it. */
ATTNC_API AttncStatus attncModuleLoadFile(const char *path, AttncModule **module);

/* The module's launches must have finished. */
ATTNC_API void attncModuleDestroy(AttncModule *module);

/* The manifest as JSON; it lives as long as the module. */
ATTNC_API const char *attncModuleManifest(const AttncModule *module);

/* The bytes of device memory that a launch with these arguments needs. */
ATTNC_API AttncStatus attncWorkspaceSize(const AttncModule *module, const AttncArgument *arguments,
                                         size_t argumentCount, size_t *bytes);

/* Enqueues the kernel on `stream`, a CUstream of the tensors' device. It
 * allocates no device memory and does not synchronise. The workspace is aligned
 * to 256 bytes, may hold anything, and belongs to this launch until it ends. */
ATTNC_API AttncStatus attncLaunch(AttncModule *module, const AttncArgument *arguments, size_t argumentCount,
                                  void *workspace, size_t workspaceBytes, void *stream);

/* A call is a launch whose arguments have been checked, to be enqueued any number
 * of times on tensors of the same shapes, strides, types and device. Its module
 * must outlive it. */
typedef struct AttncCall AttncCall;

ATTNC_API AttncStatus attncCallCreate(AttncModule *module, const AttncArgument *arguments, size_t argumentCount,
                                      AttncCall **call);

ATTNC_API void attncCallDestroy(AttncCall *call);

ATTNC_API size_t attncCallWorkspaceSize(const AttncCall *call);

/* As attncLaunch. `addresses` has that of each tensor's first element, in the
 * order in which the tensors were given; with null, they are the same tensors. */
ATTNC_API AttncStatus attncCallLaunch(const AttncCall *call, void *const *addresses, void *workspace, void *stream);

#ifdef __cplusplus
}
#endif

#endif /* ATTNC_RUNTIME_H */
