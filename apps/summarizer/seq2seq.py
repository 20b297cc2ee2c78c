"""transformers' Seq2SeqTrainer, with our batches and a faster step. Callbacks do the rest."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import transformers

from apps.summarizer import batching, environment, kernels
from apps.summarizer import model as models
from apps.summarizer.batching import MicroBatch
from apps.summarizer.device import Device
from apps.summarizer.plan import Plan, examples_per_update
from shared import devices
from shared.errors import UserError
from shared.log import log

# Compiling takes a minute or two for a shape, and saves about a tenth of a second per step.
_PASSES_WORTH_COMPILING = 2000


class _Arguments(transformers.Seq2SeqTrainingArguments):
    def _validate_args(self) -> None:
        # Without a GPU, transformers wants use_cpu for bfloat16, and ignores DeepSpeed with it.
        asked, self.use_cpu = self.use_cpu, not torch.cuda.is_available()  # type: ignore[has-type]
        super()._validate_args()
        self.use_cpu = asked

    @functools.cached_property
    def _setup_devices(self) -> torch.device:
        device = super()._setup_devices
        # accelerate joins DeepSpeed's ranks on CPUs too, but then takes each to be alone.
        if (state := self.distributed_state).backend is None and torch.distributed.is_initialized():
            state.num_processes = torch.distributed.get_world_size()
            state.process_index = torch.distributed.get_rank()
            state.local_process_index = int(os.environ["LOCAL_RANK"])
        return device


def arguments(plan: Plan, device: Device, scratch: str) -> Any:
    """Joins the other processes. ZeRO-3 shards a model while it loads, so this comes first."""
    training = plan.config.training
    if device.sharded:
        _prepare_deepspeed()
    try:
        made = _Arguments(
            output_dir=scratch,
            use_cpu=device.is_cpu and not device.sharded,
            bf16=device.dtype == torch.bfloat16,
            fp16=device.dtype == torch.float16,
            deepspeed=plan.request.deepspeed,
            seed=plan.options.seed,
            max_steps=plan.options.train_steps,
            per_device_train_batch_size=training.batch_size,
            gradient_accumulation_steps=plan.options.gradient_accumulation_steps,
            optim="adamw_torch_fused",
            learning_rate=training.learning_rate,
            lr_scheduler_type="constant",
            weight_decay=training.weight_decay,
            max_grad_norm=training.max_grad_norm,
            # Ranks may run different numbers of parts, so a forward pass must not communicate.
            ddp_broadcast_buffers=False,
            ddp_find_unused_parameters=False,
            use_cache=True,
            save_strategy="no",
            logging_strategy="no",
            logging_nan_inf_filter=False,
            report_to="none",
            disable_tqdm=True,
        )
    except ValueError as error:
        if not device.sharded:
            raise
        raise UserError(f"--deepspeed: {error}") from error
    if made.n_gpu > 1:
        log.info("Using one of %d GPUs. --num_processes=%d uses all.", made.n_gpu, made.n_gpu)
        made._n_gpu = 1
    return made


def _prepare_deepspeed() -> None:
    if not environment.is_launched():
        alone = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1"}
        os.environ.update(alone, MASTER_PORT=str(devices.free_port()))
    import deepspeed

    # On a CPU it would compile this at every first start, and only inference uses it.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def should_compile(choice: str, device: Device, passes_left: int) -> bool:
    if choice == "always" and device.sharded:
        raise UserError("--compile=always does not work together with --deepspeed.")
    gains = not device.is_cpu and not device.sharded and passes_left >= _PASSES_WORTH_COMPILING
    return choice == "always" or (choice == "auto" and gains)


class Trainer(transformers.Seq2SeqTrainer):
    def __init__(self, model: models.Model, args: Any, plan: Plan, device: Device, done: int):
        """`done` updates are already in `model`."""
        assert plan.train
        if getattr(model.config, "encoder_layerdrop", 0) or getattr(
            model.config, "decoder_layerdrop", 0
        ):
            args.ddp_find_unused_parameters = True
        super().__init__(model=model, args=args)
        self.remove_callback(transformers.PrinterCallback)
        self.plan, self.device, self._done_at_start = plan, device, done
        self._table = plan.train.table.select_columns(["input_ids", "labels"])
        options, training = plan.options, plan.config.training
        per_update = examples_per_update(options, training)
        self.order = batching.Order(len(plan.train), per_update, options.seed)
        # This rank's share of the present update's loss, and all ranks' real tokens.
        self.update_loss, self.update_tokens = torch.zeros(()), 0
        self._passes, self.input_seconds = 0, 0.0

        longest = [int(plan.train.lengths(column).max()) for column in ("input_ids", "labels")]
        pad_id, count = plan.tokenizer.backend.pad_token_id, options.gradient_accumulation_steps
        self._layout = batching.Layout(pad_id, longest[0], device.part_tokens)
        self._loss = models.summed_loss
        passes_left = 0 if options.dry_run else (options.train_steps - done) * count
        self._compiled = should_compile(training.compile, device, passes_left)
        if self._compiled:
            log.info("Compiling the step, once for each shape. The result is cached.")
            buckets = batching.Buckets(training.batch_size, *longest)
            self._layout = batching.Layout(pad_id, longest[0], buckets=buckets)
            # A CUDA graph overwrites its gradients, so it cannot add them up over passes or ranks.
            graphs = not device.is_cpu and count * args.world_size == 1
            mode = "reduce-overhead" if graphs else "default"
            self._loss = torch.compile(models.summed_loss, mode=mode, dynamic=False)
        elif device.is_cpu:
            models.use_cpu_attention(model)

    def learning_rate(self, done: int) -> float:
        return self.plan.config.training.learning_rate_after(done, self.args.max_steps)

    def get_train_dataloader(self) -> Iterator[MicroBatch]:
        """Starts at the resumed step, without replaying the data."""
        args = self.args
        self.state.global_step = self._done_at_start
        for done in range(self._done_at_start, args.max_steps):
            if self.control.should_training_stop:
                return
            started = time.perf_counter()
            update = batching.micro_batches(
                self._table.__getitems__(self.order.indices(done)),
                self._layout,
                *(args.gradient_accumulation_steps, args.process_index, args.world_size),
            )
            self.input_seconds += time.perf_counter() - started
            yield from update
        self.control.should_training_stop = True

    def _get_num_items_in_batch(self, batch_samples: list[MicroBatch], device: Any) -> None:
        """Each micro-batch knows its update's count, so ranks need not exchange it."""

    def floating_point_ops(self, inputs: MicroBatch) -> int:
        """The base class counts the parameters again at every step."""
        return 0

    def _start_update(self) -> None:
        """The learning rate and the random draws follow from the step, so a resume is exact."""
        done = self.state.global_step
        for group in self.optimizer.param_groups:
            group["lr"] = self.learning_rate(done)
        entropy = np.random.SeedSequence([self.args.seed, done, self.args.process_index])
        seed = int(entropy.generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if not self.device.is_cpu:
            torch.cuda.manual_seed(seed)
        if self._compiled:
            torch.compiler.cudagraph_mark_step_begin()
        self.update_loss = torch.zeros((), device=self.device.place)

    def training_step(
        self, model: models.Model, inputs: MicroBatch, num_items_in_batch: Any = None
    ) -> torch.Tensor:
        if self._passes % self.args.gradient_accumulation_steps == 0:
            self._start_update()
        self._passes += 1
        if not (model.training and self.model.training):
            model.train()
        with contextlib.ExitStack() as stack:
            if self._layout.part_tokens:
                stack.enter_context(kernels.cast_once(self.model, self.device.dtype))
            for part in inputs.parts[:-1]:
                with self.accelerator.no_sync(model):
                    self._add_gradient(model, part, inputs.labels)
            self._add_gradient(model, inputs.parts[-1], inputs.labels)
        self.update_tokens = inputs.tokens
        return self.update_loss.to(self.args.device)

    def _add_gradient(self, model: models.Model, part: batching.Tensors, labels: int) -> None:
        part = self.device.put(part | models.decoder_inputs(self.model, part))
        cheap = self.device.is_cpu and not self._compiled
        with kernels.CheapDropout() if cheap else contextlib.nullcontext():
            share = self._loss(model, **part) / labels
        self.update_loss = self.update_loss + share.detach()
        # Ranks average their gradients, and the shares must add up.
        options = {"scale_wrt_gas": False} if self.device.sharded else {}
        self.accelerator.backward(share * self.args.world_size, **options)
