/* The driver's virtual memory calls, over mmap. Compiled alone, it stands in for libcuda.so.1. */
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>
typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle;
enum { CU_MEM_ALLOCATION_TYPE_PINNED = 1, CU_MEM_LOCATION_TYPE_DEVICE = 1, CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3 };
struct CUmemLocation { int type, id; };
struct CUmemAllocationProp { int type, requestedHandleTypes; CUmemLocation location; };
struct CUmemAccessDesc { CUmemLocation location; int flags; };
static const size_t GRANULE = 2 << 20;

extern "C" int cuMemAddressReserve(CUdeviceptr *at, size_t size, size_t, CUdeviceptr, unsigned long long) {
    *at = (CUdeviceptr)mmap(0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return size % GRANULE || *at == (CUdeviceptr)MAP_FAILED;
}

/* A handle is an offset into one file. */
static int file = memfd_create("device", 0);
static size_t created;

extern "C" int cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, CUmemAllocationProp *where, unsigned long long) {
    *handle = created;
    return where->type != 1 || where->location.type != 1 || size % GRANULE || ftruncate(file, created += size);
}

extern "C" int cuMemMap(CUdeviceptr at, size_t size, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long) {
    return at % GRANULE || offset || mmap((void *)at, size, PROT_NONE, MAP_SHARED | MAP_FIXED, file, handle) == MAP_FAILED;
}

extern "C" int cuMemUnmap(CUdeviceptr at, size_t size) { return mprotect((void *)at, size, PROT_NONE); }

extern "C" int cuMemSetAccess(CUdeviceptr at, size_t size, const CUmemAccessDesc *access, size_t) {
    return access->location.type != 1 || access->flags != 3 || mprotect((void *)at, size, PROT_READ | PROT_WRITE);
}
