// What NCCL accepts in a communicator of one rank.
// expect: output api-misuse
// flags: -lnccl
#include <nccl.h>

#include "statuses.h"

int main() {
  ncclUniqueId id;
  ncclComm_t comm, part;
  ncclRedOp_t scaled;
  ncclResult_t result;
  const auto F = ncclFloat;
  float *in = upload<float>({1, 2, 3, 4}), *out = upload<float>({0, 0, 0, 0}), half = 0.5;
  int number, missing = 99, negative = -1;
  void* handle;
  ncclGetUniqueId(&id);
  STATUS(ncclGetVersion(nullptr));
  STATUS(ncclGetUniqueId(nullptr));
  STATUS(ncclCommInitRank(&comm, 0, id, 0));
  STATUS(ncclCommInitRank(&comm, 1, id, 1));
  STATUS(ncclCommInitRank(&comm, 1, id, -1));
  STATUS(ncclCommInitAll(nullptr, 1, nullptr));
  STATUS(ncclCommInitAll(&comm, -1, nullptr));
  STATUS(ncclCommInitAll(&comm, 1, &missing));
  STATUS(ncclCommInitAll(&comm, 1, &negative));
  STATUS(ncclCommInitRank(&comm, 1, id, 0));
  STATUS(ncclCommCount(nullptr, &number));
  STATUS(ncclCommCount(comm, nullptr));
  STATUS(ncclCommUserRank(comm, nullptr));
  STATUS(ncclCommGetAsyncError(nullptr, &result));
  STATUS(ncclGroupEnd());

  STATUS(ncclAllReduce(in, out, 4, F, ncclSum, nullptr, 0));
  STATUS(ncclAllReduce(in, out, 4, ncclDataType_t(12), ncclSum, comm, 0));
  STATUS(ncclAllReduce(in, out, 4, ncclDataType_t(-1), ncclSum, comm, 0));
  STATUS(ncclAllReduce(in, out, 4, F, ncclRedOp_t(-1), comm, 0));
  STATUS(ncclAllReduce(in, out, 4, F, ncclRedOp_t(77), comm, 0));
  STATUS(ncclAllReduce(nullptr, nullptr, 0, F, ncclSum, comm, 0));
  STATUS(ncclBroadcast(in, out, 4, F, 1, comm, 0));
  STATUS(ncclReduce(in, out, 4, F, ncclSum, -1, comm, 0));
  STATUS(ncclSend(in, 4, F, 1, comm, 0));
  STATUS(ncclRecv(out, 4, F, -1, comm, 0));
  STATUS(ncclAllReduce(in, out, 4, F, ncclAvg, comm, 0));
  show("mean", out, 4);

  STATUS(ncclRedOpCreatePreMulSum(&scaled, &half, F, ncclScalarHostImmediate, comm));
  STATUS(ncclAllReduce(in, out, 4, F, scaled, comm, 0));
  show("scaled", out, 4);
  STATUS(ncclAllReduce(in, out, 4, ncclInt, scaled, comm, 0));
  STATUS(ncclRedOpDestroy(scaled, nullptr));
  STATUS(ncclRedOpDestroy(scaled, comm));
  STATUS(ncclRedOpDestroy(scaled, comm));
  STATUS(ncclRedOpDestroy(ncclSum, comm));
  STATUS(ncclAllReduce(in, out, 4, F, scaled, comm, 0));

  ncclGroupStart();
  STATUS(ncclBroadcast(in, out, 4, F, 1, comm, 0));
  STATUS(ncclAllReduce(in, out, 4, F, ncclSum, comm, 0));
  STATUS(ncclGroupEnd());
  ncclGroupStart();
  ncclSend(in + 2, 2, F, 0, comm, 0);
  ncclRecv(out, 2, F, 0, comm, 0);
  STATUS(ncclGroupEnd());
  show("sent to itself", out, 2);
  STATUS(ncclCommGetAsyncError(comm, &result));
  printf("its error: %d\n", result);

  STATUS(ncclCommSplit(comm, NCCL_SPLIT_NOCOLOR, 0, &part, nullptr));
  printf("no part: %d\n", part == nullptr);
  STATUS(ncclCommSplit(comm, -2, 0, &part, nullptr));
  printf("a part: %d\n", part != nullptr);
  STATUS(ncclCommRegister(comm, in, 16, &handle));
  STATUS(ncclCommDeregister(comm, handle));
  STATUS(ncclCommFinalize(nullptr));
  STATUS(ncclCommAbort(nullptr));
  STATUS(ncclCommDestroy(nullptr));
  STATUS(ncclCommFinalize(part));
  STATUS(ncclCommFinalize(part));
  STATUS(ncclCommDestroy(part));
  for (int status = 0; status <= 7; ++status) puts(ncclGetErrorString(ncclResult_t(status)));
  STATUS(ncclSend(in, 4, F, 0, comm, 0));
}
