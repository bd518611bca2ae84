// The kernels that need sm_90a.
#include "normalize.cuh"
#include "repack.cuh"
#include "wgmma.cuh"
#include "widen.cuh"  // again, since here its kernels can overlap their neighbours
