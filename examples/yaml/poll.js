export default async function poll(run) {
  console.log(`polled for ${run.id}`);
}
